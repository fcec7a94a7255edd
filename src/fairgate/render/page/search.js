// Searching all that the page can show of a case, and marking the matches.

const termsOf = (query) => query.toLowerCase().split(/\s+/).filter(Boolean);
// These fields steer the page, or read the same in every case.
const NOT_SEARCHED = new Set(["key", "partner", "left", "right", "stored", "outcome", "commands", "label", "series"]);

function shownText(value) {
  if (typeof value === "string") return /\\u[0-9a-f]{4}/i.test(value) ? valueText(value) : value;
  if (!value || typeof value !== "object") return "";
  let text = "";
  for (const key in value) if (!NOT_SEARCHED.has(key)) text += `${shownText(value[key])}\n`;
  return text;
}

const holdsAll = (text, terms) => terms.every((term) => text.includes(term));

function matches(row, terms) {
  if (!terms.length) return true;
  row.searched ??= shownText([row.label, row.reason, row.advisory, detailsOf(row)]).toLowerCase();
  return holdsAll(row.searched, terms);
}

const pattern = (terms) => new RegExp(terms.map((term) => term.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("|"), "gi");

/** The text around a match that the row itself does not show. */
function matchInContext(row, terms) {
  const hidden = terms.filter((term) => !`${row.label} ${row.reason}`.toLowerCase().includes(term));
  if (!hidden.length) return null;
  const text = shownText(detailsOf(row));
  const at = text.search(pattern(hidden));
  if (at < 0) return null;
  const start = Math.max(at - 24, text.lastIndexOf("\n", at) + 1);
  return (start > 0 && text[start - 1] !== "\n" ? "…" : "") + text.slice(start, at + 120).split("\n")[0];
}

/** Marks each match under `root`, and opens the folds that hold one. */
function markMatches(root, terms) {
  if (!terms.length) return;
  const [walker, nodes, wanted] = [document.createTreeWalker(root, NodeFilter.SHOW_TEXT), [], pattern(terms)];
  while (walker.nextNode()) nodes.push(walker.currentNode);
  for (const node of nodes) {
    const found = node.data.match(wanted);
    if (!found || node.parentElement.closest("select, button, h3, .preview")) continue;
    for (let fold = node.parentElement; (fold = fold.closest("details")); fold = fold.parentElement) fold.open = true;
    node.replaceWith(make("span", node.data.split(wanted).map((text, index) => [text, found[index] && make("mark", found[index])])));
  }
}
