// The parts of one run: its tool calls, its conversation and its model calls.

function result(call) {
  const text = call.error ?? call.result;
  return text != null && make("div.result", foldedIfLong(text, 90));
}

/** `shown` is the call's text, where a diff has marked it up. */
function toolCall(call, shown = callText(call)) {
  const badges = [
    call.departs && badge("ungraded", "first departure"),
    call.fails && badge("fail", `fails ${call.fails}`),
    call.ending && badge(call.ending === "no result" ? "ungraded" : "fail", call.ending),
  ].filter(Boolean);
  const marks = `${call.fails ? ".fails" : ""}${call.departs ? ".departs" : ""}`;
  return make(`div.call${marks}`, badges.length && make("div.badges", badges), make("pre", shown), result(call));
}

/** A conversation as a flat list of what was said and what was called. */
function steps(run) {
  return run.turns.flatMap(({ role, text, reasoning, calls }) => [
    ...(text || reasoning || !calls.length ? [{ role, text, reasoning }] : []),
    ...calls.map((call) => (typeof call === "number" ? run.calls[call] : call)),
  ]);
}

function step(item) {
  if (!("role" in item)) return toolCall(item);
  const kind = { user: "user", assistant: "assistant", system: "system", developer: "system" }[item.role] ?? "other";
  const said = kind === "system" ? foldedIfLong(item.text, 400) : valueBlock(item.text);
  const reasoning = item.reasoning && fold("Reasoning", valueBlock(item.reasoning));
  return make(`div.turn.${kind}`, make("div.role", item.role), reasoning, (item.text || !reasoning) && said);
}

function modelCalls(run) {
  if (!run.model_calls?.length) return note("No model call was seen.");
  const call = ({ model, replayed, status, measures, text, tools }, index) =>
    make(
      "li.model-call",
      make(
        "div.badges",
        make("span.quiet", `${index + 1}`),
        make("span.id", model ?? "unknown model"),
        replayed ? badge("plain", "replayed") : badge("accent", "live"),
        status >= 400 && badge("fail", `answered ${status}`),
        make("span.quiet", measures),
      ),
      text && foldedIfLong(text, 200),
      tools.length && make("div.quiet", "Calls ", tools.map((name) => [make("code", name), " "])),
    );
  return make("ol.model-calls", run.model_calls.map(call));
}
