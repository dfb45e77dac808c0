// call.mjs URL TOKEN '["METHOD", ARGUMENT...]' prints what OpenSandbox's own client returns.
import { EgressAdapter, createEgressClient } from "@alibaba-group/opensandbox/internal";

const [baseUrl, token, call] = process.argv.slice(2);
const [method, ...rest] = JSON.parse(call);
const options = { baseUrl, headers: { "OPENSANDBOX-EGRESS-AUTH": token } };
const adapter = new EgressAdapter(createEgressClient(options), options);
const outcome = await adapter[method](...rest).catch((error) => {
  if (!error.statusCode) throw error;
  return { statusCode: error.statusCode };
});
console.log(JSON.stringify(outcome ?? null));
