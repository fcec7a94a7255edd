// A parcel-tracking agent on the persistent protocol: one JSON line in, one JSON line out.
import { createInterface } from "node:readline";

const PARCELS = { A17: "in transit", B42: "delivered" };
const lastParcel = new Map(); // by session

async function answer({ input, session }) {
  const id = input.match(/\b[A-Z]\d+\b/)?.[0] ?? lastParcel.get(session);
  if (!id) return { output: "Which parcel do you mean?", tool_calls: [] };
  lastParcel.set(session, id);

  const call = { name: "track_parcel", arguments: { id } };
  const state = PARCELS[id];
  if (!state) {
    return { output: `I cannot find ${id}.`, tool_calls: [{ ...call, error: "not found" }] };
  }
  return { output: `${id} is ${state}.`, tool_calls: [{ ...call, result: state }] };
}

// An outage is "unavailable", which is not graded. Any other error fails the case.
function failure(error) {
  for (let cause = error; cause; cause = cause.cause) {
    const refused = [401, 403, 408, 429].includes(cause.status) || cause.status >= 500;
    const unreachable = /^(ECONN|ETIMEDOUT|ENOTFOUND|EAI_AGAIN|UND_ERR_)/.test(cause.code);
    if (refused || unreachable) return { output: null, status: "unavailable", error: `${cause}` };
  }
  return { output: null, status: "error", error: error?.stack ?? `${error}` };
}

// Log with console.error: stdout is for replies.
for await (const line of createInterface({ input: process.stdin })) {
  if (!line.trim()) continue;
  console.log(JSON.stringify(await answer(JSON.parse(line)).catch(failure)));
}
