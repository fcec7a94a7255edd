// The open case. `left` and `right` are two of its runs, and `left` may be missing.

function section(title, ...body) {
  const element = make("section", make("h3", title), body);
  return element.children.length > 1 && element;
}

const feedback = (text) => make("div.feedback.tall", sentence(text));

function assertions(run) {
  const rank = ({ outcome, required }) => 2 * (outcome === "fail" ? 0 : 1) + !required;
  const results = run.assertions ?? [];
  const heading = (each) => make("div.badges", badge(each.outcome), make("span.id", each.name), make("span.quiet", each.remark));
  const inFull = (each) =>
    make(
      `div.assertion.${each.outcome}`,
      heading(each),
      each.feedback && feedback(each.feedback),
      "expected" in each && valueDiff(each.expected, each.actual, ["Expected", "Given"]),
      each.missing && make("div.diff", legend("Expected, and not made", "Made, and not expected"), changedCalls({ a: each.missing, b: each.unexpected })),
      each.detail && fold("Detail", valueBlock(each.detail)),
    );
  const passed = results.filter((each) => each.outcome === "pass");
  return [
    run.advice && make("div.assertion.ungraded", make("p", sentence(run.advice)), feedback(run.fault)),
    results.filter((each) => each.outcome !== "pass").sort((a, b) => rank(a) - rank(b)).map(inFull),
    passed.length && fold([`${number(passed.length)} passed: `, passed.map((each) => [make("code", each.name), " "])], passed.map(inFull)),
  ];
}

function firstDifference(differences) {
  const part = ({ what, before, after, ignore }) => [
    make("p", sentence(what)),
    before != null ? valueDiff(before, after, ignore ? ["One run", "Another run"] : ["As recorded", "Here"]) : after != null && [note("A tape keeps only digests of requests, so the earlier text is not known. Here it is:"), valueBlock(after)],
    ignore && make("p", "It differs between two runs of one commit. To set it aside, add ", make("code", ignore), " to ", make("code", "replay.ignore"), "."),
  ];
  return differences.map(part);
}

function calls(left, right, labels) {
  for (const call of right.calls) call.departs = false;
  const gaps = [left, right].filter((run) => run?.gap).map((run) => note(`${run.label}: ${run.gap}`));
  if (!left?.calls) {
    const listed = right.turns?.flatMap((turn) => turn.calls).length >= right.calls.length;
    return [gaps, !listed && right.calls.map((call) => toolCall(call))];
  }
  if (!left.calls.length && !right.calls.length) return gaps;
  const compared = left.calls_cut ? right.calls.slice(0, left.calls.length) : right.calls;
  const rest = right.calls.slice(compared.length);
  const stretches = align(left.calls, compared, (call) => callKey(call, left.stored));
  const departure = stretches.find((each) => !each.same)?.b[0];
  if (departure) departure.departs = true;
  return [
    gaps,
    callsDiff(stretches, labels),
    left.calls_cut && note(`The baseline keeps only the first ${counted(left.calls.length, "call")}, so later ones are not compared.`),
    rest.length && fold(`${counted(rest.length, "later call")} here`, rest.map((call) => toolCall(call))),
    compared.some((call) => left.stored && call.stored) && note("The baseline keeps long arguments in part, and they are compared that far."),
  ];
}

function output(left, right, labels) {
  if (!("output" in right)) return null;
  if (!left || !("output" in left)) return valueBlock(right.output);
  const kept = left.output_cut && left.output.slice(0, -1);
  if (!kept || !(right.output?.length > kept.length)) return valueDiff(left.output, right.output, labels);
  return [
    valueDiff(left.output, `${right.output.slice(0, kept.length)}…`, labels),
    note("The baseline keeps only the start of a long output, so the rest is not compared."),
    fold("The whole output here", valueBlock(right.output)),
  ];
}

function conversation(left, right, labels) {
  if (!right.turns?.length) return null;
  return left?.turns?.length ? conversationDiff(left, right, labels) : make("div.talk", steps(right).map(step));
}

/** A part that each run has for itself, in two columns if both have it. */
function ofEach(left, right, labels, has, show) {
  if (left && has(left)) return make("div.diff", legend(...labels), split(show(left), show(right)));
  return has(right) && show(right);
}

function comparison(details, left, right) {
  const labels = [left, right].map((run) => run && `${run.label}: ${run.result}`);
  const log = (run) => make("pre.tall", blank(run.log ?? "") ?? run.log);
  for (const call of left?.calls ?? []) call.departs = false;
  return [
    section("Assertions", assertions(right), left?.outcome !== "pass" && left?.assertions && fold(`In ${left.label}`, assertions(left))),
    section("First request that differed", firstDifference(details.differences)),
    section("Tool calls", calls(left, right, labels)),
    section("Conversation", conversation(left, right, labels)),
    section("Output", output(left, right, labels)),
    section("Model calls", ofEach(left, right, labels, (run) => run.model_calls?.length, modelCalls)),
    section("Reasoning", ofEach(left, right, labels, (run) => run.reasoning, (run) => valueBlock(run.reasoning))),
    section("Log", ofEach(left, right, labels, (run) => run.log, log)),
  ].filter(Boolean);
}

function picker(runs, left, right, choose) {
  const option = (run) => new Option(`${run.label}: ${run.result}`, run.key);
  const menu = (name, label, options, chosen) => {
    const select = make("select", options);
    Object.assign(select, { id: name, value: chosen?.key ?? "none", ariaLabel: label });
    select.onchange = () => choose({ [name]: select.value });
    return [select, make("div.quiet", chosen?.measures)];
  };
  const others = runs.filter((run) => run !== right);
  return make(
    "div.picker",
    split(
      menu("left", "Compare with", [new Option("Compare with nothing", "none"), ...others.map(option)], left),
      menu("right", "Show", runs.filter((run) => !run.stored).map(option), right),
    ),
  );
}

/** A square for each trial, in a line for each series. A click shows that trial. */
function trialSquares(runs, left, right, choose) {
  const square = (run) => {
    const chosen = run === left || run === right ? ".chosen" : "";
    const mark = { pass: "✓", fail: "✕", ungraded: "?" }[run.outcome];
    const element = button(`button.square.${run.outcome}${chosen}`, mark, () => choose(run.partner ? run.partner : { right: run.key }));
    return Object.assign(element, { title: `${run.label}: ${run.result}`, ariaLabel: `${run.label}: ${run.result}` });
  };
  const series = Map.groupBy(runs.filter((run) => run.series), (run) => run.series);
  const line = ([name, members]) => [make("span.quiet", name), make("div", members.map(square))];
  return runs.filter((run) => run.series).length > 1 && make("div.squares", [...series].map(line));
}

function caseView(row, details, left, right, choose) {
  const sections = right ? comparison(details, left, right) : [];
  return [
    make(
      "header",
      make("h2.id", row.label),
      make("p.badges", rowBadges(row), make("span", sentence(details.status)), make("span.quiet", details.source)),
      details.remarks.map((text) => make("p.remark", sentence(text))),
    ),
    section("Input", foldedIfLong(details.input, 1200)),
    trialSquares(details.runs, left, right, choose),
    details.runs.length > 1 ? picker(details.runs, left, right, choose) : make("p.quiet", right?.measures),
    right?.altered && note(`Redacted or cut when this run was stored: ${right.altered}.`),
    sections,
    section("In a terminal", details.commands.map(([purpose, line]) => [note(purpose), make("pre.command", line)])),
  ];
}

/** Links to the parts of the case that is shown, and to the call that matters most. */
function sectionLinks(shown) {
  const link = (part) => button("button.link", part.firstChild.textContent, () => part.scrollIntoView());
  const call = shown.querySelector(".talk .right .fails, .talk > .fails") ?? shown.querySelector(".talk .fails, .talk .departs");
  const label = call?.matches(".fails") ? "The failing call" : "The first departure";
  const toCall = call ? [button("button.link.fail", label, () => call.scrollIntoView({ block: "center" }))] : [];
  return [...toCall, ...[...shown.querySelectorAll("section")].slice(1, -1).map(link)];
}
