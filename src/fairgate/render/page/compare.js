// Two runs, or two values, side by side. What they share is shown once, across both columns.

const split = (left, right) => make("div.split", make("div.left", left), make("div.right", right));
const changed = (left, right) => make("div.split.changed", make("div.left", left), make("div.right", right));
const legend = (left, right) => make("div.split.legend", make("div.left", left), make("div.right", right));

/** A long stretch of what is the same is folded, but for an item next to each change. */
function unchanged(items, noun, show, isFirst, isLast) {
  const [from, to] = [isFirst ? 0 : 1, items.length - (isLast ? 0 : 1)];
  const shown = (part) => part.length && make("div.same", show(part));
  if (to - from < 3 || (isFirst && isLast)) return shown(items);
  const hidden = fold(counted(to - from, `unchanged ${noun}`), shown(items.slice(from, to)));
  return [shown(items.slice(0, from)), make("div.gap", hidden), shown(items.slice(to))];
}

function stretchRows(stretches, noun, showSame, showChanged) {
  const row = (each, index) =>
    each.same ? unchanged(each.b, noun, showSame, index === 0, index === stretches.length - 1) : showChanged(each);
  return stretches.map(row);
}

function valueDiff(before, after, labels) {
  let [left, right] = [valueText(before), valueText(after, before)];
  // Quoting shows a difference in white space alone.
  if (left !== right && left.replace(/\s/g, "") === right.replace(/\s/g, "")) [left, right] = [left, right].map((text) => JSON.stringify(text));
  const tag = asData(before) || asData(after) ? "pre" : "div.text";
  if (left === right && (before == null) === (after == null)) return [note("The same on both sides."), valueBlock(after)];
  const rows =
    blank(before) || blank(after)
      ? changed(valueBlock(before), valueBlock(after))
      : stretchRows(
          align(left.split("\n"), right.split("\n"), (line, index) => (line.trim() ? line : `\n${index}`)),
          "line",
          (lines) => make(tag, lines.join("\n")),
          ({ a, b }) => changed(...wordDiff(a.join("\n"), b.join("\n")).map((words) => words.some(Boolean) && make(tag, words))),
        );
  return make("div.diff", legend(...labels), rows);
}

/** Against the stored baseline, a call is compared as the baseline would have kept it: with no result. */
function callKey(call, asStored) {
  const text = (asStored && call.stored) || call.arguments;
  const ending = call.ending === "no result" ? null : call.ending;
  return JSON.stringify([call.name, reordered(asData(text)) ?? text, ending, asStored || [call.result, call.error]]);
}

/** Calls of one tool face each other, with the arguments that differ marked. */
function changedCalls({ a, b }) {
  const rows = ({ same, a, b }) =>
    same
      ? a.map((call, index) => {
          const [left, right] = wordDiff(callText(call), callText(b[index], call));
          return changed(toolCall(call, left), toolCall(b[index], right));
        })
      : changed(a.map((call) => toolCall(call)), b.map((call) => toolCall(call)));
  return align(a, b, (call) => call.name).map(rows);
}

function callsDiff(stretches, labels) {
  const list = (calls) => calls.map((call) => toolCall(call));
  if (stretches.every((each) => each.same)) {
    const calls = stretches.flatMap((each) => each.b);
    return fold(`The same ${counted(calls.length, "call")} on both sides`, list(calls));
  }
  return make("div.diff", legend(...labels), stretchRows(stretches, "call", list, changedCalls));
}

function conversationDiff(left, right, labels) {
  const keyOf = (item) => ("role" in item ? JSON.stringify(item) : callKey(item));
  const row = ({ same, a, b }) => (same ? make("div.same", b.map(step)) : split(a.map(step), b.map(step)));
  return make("div.diff.talk", legend(...labels), align(steps(left), steps(right), keyOf).map(row));
}
