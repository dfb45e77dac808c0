// Usage: drive.mjs NODE_MODULES ALLOWED_URL REFUSED_URL. Prints what it saw, as JSON.
import { createRequire } from "node:module";

const [modules, allowed, refused] = process.argv.slice(2);
const { chromium } = createRequire(`${modules}/`)("playwright-core");
const patience = 600_000;

const browser = await chromium.connectOverCDP("http://127.0.0.1:9222", { timeout: patience });
const page = await browser.newPage();
page.setDefaultTimeout(patience);

await page.goto(allowed);
await page.getByRole("textbox").fill("weir");
await page.getByRole("button").click();
await page.waitForURL(/search/);
const answer = await page.getByRole("heading").innerText();
const screenshot = (await page.screenshot()).toString("latin1", 1, 4);

await page.goto("chrome://sandbox");
const sandbox = await page.locator("#evaluation").innerText();
const refusal = await page.goto(refused).catch((error) => error.message);

console.log(JSON.stringify({ answer, screenshot, sandbox, refusal }));
await browser.close();
