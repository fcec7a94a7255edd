// A parcel-tracking agent on the persistent protocol: one JSON line in, one JSON line out.
import { createInterface } from "node:readline";

const PARCELS = { A17: "in transit", B42: "delivered" };

// Each call goes into `calls` before it is made, so that it counts even if the run then fails.
async function answer({ input, history }, calls) {
  const said = [...history.map((message) => message.content), input].join("\n");
  const id = said.match(/\b[A-Z]\d+\b/g)?.at(-1);
  if (!id) return "Which parcel do you mean?";

  const call = { name: "track_parcel", arguments: { id } };
  calls.push(call);
  call.result = PARCELS[id];
  if (call.result) return `${id} is ${call.result}.`;
  call.error = "not found";
  return `I cannot find ${id}.`;
}

// Providers' SDKs have `status`. The AI SDK has `statusCode`, under `lastError` after its retries.
function isOutage(error) {
  if (!error) return false;
  const status = error.statusCode ?? error.status;
  if (status >= 400) return [401, 402, 403, 408, 429].includes(status) || status >= 500;
  if (/^(ECONN|ETIMEDOUT|ENOTFOUND|EAI_AGAIN|UND_ERR_(SOCKET|\w+TIMEOUT))/.test(error.code)) return true;
  return isOutage(error.lastError ?? error.cause);
}

// An outage is "unavailable", which is not graded. Any other error fails the case.
async function run(request) {
  const tool_calls = [];
  try {
    return { output: await answer(request, tool_calls), tool_calls };
  } catch (error) {
    const status = isOutage(error) ? "unavailable" : "error";
    return { output: null, status, error: error?.stack ?? `${error}`, tool_calls };
  }
}

// Log with console.error: stdout is for replies.
for await (const line of createInterface({ input: process.stdin })) {
  if (line.trim()) console.log(JSON.stringify(await run(JSON.parse(line))));
}
