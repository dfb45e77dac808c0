// Streams one answer with each provider's SDK, and prints the text.
import { createRequire } from "node:module";

const require = createRequire(process.argv[2] + "/");
const messages = [{ role: "user", content: "Hello" }];

const { OpenAI } = require("openai");
const chat = await new OpenAI().chat.completions.create({ model: "m", messages, stream: true });
for await (const chunk of chat) console.log(chunk.choices[0].delta.content);

const { Anthropic } = require("@anthropic-ai/sdk");
const reply = await new Anthropic().messages.create({ model: "m", max_tokens: 9, messages, stream: true });
for await (const event of reply) console.log(event.delta.text);
