// Prints the status and the body's hash for each URL, or "failed".
import { createHash } from "node:crypto";

for (const url of process.argv.slice(2)) {
  try {
    const reply = await fetch(url);
    const body = Buffer.from(await reply.arrayBuffer());
    console.log(reply.status, createHash("sha256").update(body).digest("hex"));
  } catch {
    console.log("failed");
  }
}
