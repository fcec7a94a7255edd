// Building elements. Strings become text nodes, so nothing from the report is ever read as HTML.

const byId = (id) => document.getElementById(id);
const number = (amount) => amount.toLocaleString("en");
const counted = (amount, noun) => `${number(amount)} ${noun}${amount === 1 ? "" : "s"}`;

/** `selector` is a tag and its classes, such as `p.quiet`. Children that are false are left out. */
function make(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

/** Feedback marks names with backticks. One that was cut short may lack the closing one. */
function sentence(text) {
  const parts = (text ?? "").split(/`([^`\n]+)(?:`|(?<=…)$)/);
  return parts.map((part, index) => (index % 2 ? make("code", part) : part));
}

const OUTCOMES = { pass: "passed", fail: "failed", ungraded: "not graded" };
const badge = (tone, label = OUTCOMES[tone]) => make(`span.badge.${tone}`, label);
const note = (text) => make("p.note", text);
const fold = (summary, ...body) => make("details", make("summary", summary), body);
const button = (selector, label, onclick) => Object.assign(make(selector, label), { type: "button", onclick });

function table(headings, rows) {
  const row = (tag, cells) => make("tr", cells.map((cell) => make(tag, cell)));
  return make("div.scrolls", make("table", row("th", headings), rows.map((cells) => row("td", cells))));
}
