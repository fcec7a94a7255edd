"use strict";

const PAGE = 200;
const byId = (id) => document.getElementById(id);

// The report leaves out fields that are at their defaults, so the defaults are given on reading.
const { report, notes } = parse(byId("data").textContent);
const rows = (report.suites ?? [])
  .flatMap((suite) => suite.cases.map((item) => ({ outcome: "ungraded", ...item, suite: suite.name })))
  .map((item, index) => Object.assign(item, notes[index]));

const FILTERS = {
  "All cases": () => true,
  Blocking: (row) => row.blocking,
  Regressed: (row) => row.change === "regressed",
  Failed: (row) => row.outcome === "fail",
  "Not graded": (row) => row.outcome === "ungraded",
  Fixed: (row) => row.change === "fixed",
  Varied: (row) => row.change === "flaky",
  "New or edited": (row) => row.change === "new" || row.change === "edited",
  "Advisory changes": (row) => row.advisory_changes?.length,
  Passed: (row) => row.outcome === "pass",
};
const URGENCY = ["Regressed", "Blocking", "Not graded", "Failed", "Fixed", "All cases"];

function parse(json) {
  // Long integers, such as ids, would otherwise be rounded.
  const exact = (_, value, { source } = {}) => (/^-?\d{16,}$/.test(source) ? JSON.rawJSON(source) : value);
  return JSON.parse(json, JSON.rawJSON && /[:,[]-?\d{16}/.test(json) ? exact : undefined);
}

/** Strings become text nodes, so nothing from the report is ever read as HTML. */
function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

const spell = (value, indent) => (typeof value === "string" ? value : JSON.stringify(value, null, indent));
const block = (value) => make("pre", "", spell(value, 2));
const titled = (title, ...body) => [make("h2", "", title), body];
const shown = (title, value) => value != null && titled(title, block(value));
/** Feedback marks names with backticks. */
const sentence = (text = "") => text.split(/`([^`\n]+)`/).map((part, index) => (index % 2 ? make("code", "", part) : part));
const badge = (outcome) => make("span", `badge ${outcome}`, outcome === "ungraded" ? "not graded" : outcome);

/** Its content is built when it is first opened. */
function fold(className, summary, content) {
  const element = make("details", className, make("summary", "", summary));
  element.addEventListener("toggle", () => element.append(make("div", "", content())), { once: true });
  return element;
}

function diff([caption, text]) {
  const line = (each) => make("span", { "-": "removed", "+": "added" }[each[0]], `${each}\n`);
  return titled(caption, make("pre", "", text.split("\n").map(line)));
}

function toolCall(call) {
  const ending = call.denied ? "denied" : call.failed ? "failed" : call.pending ? "no result" : "";
  const summary = [
    ending && make("span", `badge ${call.pending ? "ungraded" : "fail"}`, ending),
    make("span", "id", `${call.name} ${spell(call.arguments ?? "")}`),
  ];
  return fold("fold", summary, () => [
    shown("Arguments", call.arguments),
    shown("Result", call.result),
    shown("Error", call.error),
  ]);
}

function side(name, { output, tool_calls: calls, trace_complete: complete = true }) {
  const title = `Tool calls ${name}${complete ? "" : " (some may be missing)"}`;
  return make("div", "", shown(`Output ${name}`, output), calls?.length && titled(title, calls.map(toolCall)));
}

function assertion({ name, outcome, required, score, feedback }) {
  const aside = [!required && "advisory", score > 0 && score < 1 && score.toFixed(2)].filter(Boolean);
  return make(
    "tr", "",
    make("td", "", badge(outcome)),
    make("td", "", make("span", "id", name), make("span", "quiet", ` ${aside.join(", ")}`)),
    make("td", "feedback", sentence(feedback)),
  );
}

const rank = ({ outcome, required }) => 2 * ["fail", "ungraded", "pass"].indexOf(outcome) + !required;
const failuresFirst = (a, b) => rank(a) - rank(b);

function message(item) {
  if (typeof item?.role !== "string") return block(item);
  return titled(item.role, [item.content, item.tool_calls].filter(Boolean).map(block));
}

function measures({ latency_ms: time, ttft_ms: first, usage = {}, turns = 1 }) {
  const parts = [
    time != null && `${Math.round(time)} ms`,
    first != null && `first token after ${Math.round(first)} ms`,
    turns > 1 && `${turns} turns`,
    usage.input_tokens != null && `${usage.input_tokens} tokens in`,
    usage.output_tokens != null && `${usage.output_tokens} tokens out`,
    usage.cost != null && `cost ${+usage.cost.toPrecision(4)}`,
  ];
  return make("p", "quiet", parts.filter(Boolean).join(" · "));
}

function trialInFull(trial, base, diffs = []) {
  const { assertions = [], messages = [] } = trial;
  const compared = base && (base.output != null || base.tool_calls?.length);
  return [
    shown("Why it was not graded", trial.message),
    assertions.length && titled("Assertions", make("table", "", assertions.toSorted(failuresFirst).map(assertion))),
    diffs.map(diff),
    make("div", "sides", compared && side("on the base", base), side("here", trial)),
    messages.length && fold("fold", `Conversation (${messages.length})`, () => messages.map(message)),
    trial.log && fold("fold", "The agent's log", () => block(trial.log)),
    measures(trial),
  ];
}

function caseInFull(row) {
  const { trials, base, source } = row;
  const telling = trials.find((trial) => trial.outcome === row.outcome);
  const numbered = (trial, index) => {
    const summary = [make("span", "", `Trial ${index + 1}`), badge(trial.outcome)];
    const open = trial === telling;
    return Object.assign(fold("fold", summary, () => trialInFull(trial, base, open ? row.diffs : [])), { open });
  };
  return [
    row.advice && make("p", "doubt", sentence(row.advice)),
    shown("Input", row.input),
    trials.length === 1 ? trialInFull(trials[0], base, row.diffs) : trials.map(numbered),
    shown("To run it again", row.command),
    source && make("p", "quiet", `${source.path}:${source.line ?? 1}`),
  ];
}

function firstReason(row) {
  const results = row.trials.flatMap((trial) => trial.assertions ?? []);
  const failure = results.find((each) => each.required && each.outcome === "fail");
  return (failure ? failure.feedback || failure.name : (row.message ?? "")).slice(0, 200).split("\n")[0];
}

function caseRow(row) {
  const summary = [
    badge(row.outcome),
    make("span", "id", `${row.suite}/${row.id}`),
    row.blocking && make("strong", "bad", "blocks"),
    make("span", "quiet", row.standing),
    make("span", "", sentence(firstReason(row))),
  ];
  return fold("case", summary, () => caseInFull(row));
}

function searchable(row) {
  const values = (value) =>
    value && typeof value === "object" ? Object.values(value).map(values).join("\n") : (value ?? "");
  const said = (trial) => [
    [trial.output, trial.tool_calls, trial.messages, trial.message, trial.log],
    trial.assertions?.map((each) => [each.name, each.feedback]),
  ];
  return (row.text ??= values([`${row.suite}/${row.id}`, row.input, row.trials.map(said)]).toLowerCase());
}

let matches = [];

function showMore() {
  const from = byId("cases").children.length;
  const added = matches.slice(from, from + PAGE).map(caseRow);
  byId("cases").append(...added);
  byId("more").hidden = from + PAGE >= matches.length;
  return added[0];
}

function refresh() {
  const terms = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const suite = byId("suite").value;
  matches = rows
    .filter(FILTERS[byId("filter").value])
    .filter((row) => (!suite || row.suite === suite) && terms.every((term) => searchable(row).includes(term)));
  byId("count").value = `${matches.length.toLocaleString("en")} of ${rows.length.toLocaleString("en")}`;
  byId("none").hidden = matches.length > 0;
  byId("cases").replaceChildren();
  showMore();
}

for (const row of rows) row.urgency = URGENCY.findIndex((name) => FILTERS[name](row));
rows.sort((a, b) => a.urgency - b.urgency);
for (const [name, keeps] of Object.entries(FILTERS)) {
  const total = rows.filter(keeps).length;
  if (total || name === "All cases") byId("filter").add(new Option(`${name} (${total})`, name));
}
for (const { name } of report.suites ?? []) byId("suite").add(new Option(name, name));
for (const id of ["search", "filter", "suite"]) byId(id).addEventListener("input", refresh);
byId("more").addEventListener("click", () => showMore().firstChild.focus());
addEventListener("keydown", (event) => {
  if (event.target.matches("input, select") || event.ctrlKey || event.metaKey || event.altKey) return;
  const here = event.target.closest(".case");
  const targets = {
    "/": byId("search"),
    j: (here ? here.nextSibling : byId("cases").firstChild)?.firstChild,
    k: here?.previousSibling?.firstChild,
  };
  if (!targets[event.key]) return;
  event.preventDefault();
  targets[event.key].focus();
});
refresh();
