// The list of cases and its filters. Rows are built a page at a time.

const PAGE = 200;
// The list is sorted by a case's first kind, in this order.
const KINDS = {
  regressed: ["Regressed", "fail"],
  blocking: ["Blocking", "fail"],
  accepted: ["Accepted", "accent"],
  ungraded: ["Not graded", "ungraded"],
  varies: ["Varies", "ungraded"],
  failed: ["Failed", "fail"],
  fixed: ["Fixed", "pass"],
  new: ["New", "accent"],
  edited: ["Edited", "accent"],
  advisory: ["Advisory change", "plain"],
  passed: ["Passed", "pass"],
};

/** Two lines for each case: its row, and its details, which are parsed only when they are needed. */
function readRows() {
  const lines = byId("data").textContent.split("\n");
  const order = Object.keys(KINDS);
  const rows = [];
  for (let at = 0; at + 1 < lines.length; at += 2) {
    const row = JSON.parse(lines[at]);
    row.kinds = order.filter((kind) => row.kinds.includes(kind));
    rows.push(Object.assign(row, { details: lines[at + 1], rank: order.indexOf(row.kinds[0]) }));
  }
  return rows.sort((a, b) => a.rank - b.rank);
}

const detailsOf = (row) => JSON.parse(row.details);

function rowBadges({ kinds }) {
  const has = (...names) => names.some((name) => kinds.includes(name));
  const implied = { failed: has("regressed", "blocking", "varies"), passed: has("fixed", "varies"), advisory: true };
  return kinds.filter((kind) => !implied[kind]).map((kind) => badge(KINDS[kind][1], kind === "blocking" ? "blocks" : KINDS[kind][0].toLowerCase()));
}

function rowElement(row, terms, href) {
  const element = make(
    "a.row",
    make("div.id", row.label),
    make("div.badges", rowBadges(row), make("span.trials", row.trials)),
    make("div.reason", matchInContext(row, terms) ?? sentence(row.reason)),
    row.advisory && make("div.reason.advisory", sentence(row.advisory)),
  );
  markMatches(element, terms);
  return Object.assign(element, { href, row });
}

/** The counts are of `rows`, which the suite and the search have already narrowed. */
function showFilters(rows, chosen, choose) {
  const chip = (kind, label, total) => {
    const element = button("button.chip", [label, " ", make("span", number(total))], () => choose(kind));
    return Object.assign(element, { ariaPressed: kind === chosen, id: `filter-${kind || "all"}` });
  };
  const chips = Object.entries(KINDS).flatMap(([kind, [label]]) => {
    const total = rows.filter((row) => row.kinds.includes(kind)).length;
    return total || kind === chosen ? [chip(kind, label, total)] : [];
  });
  byId("filters").replaceChildren(chip("", "All", rows.length), ...chips);
}
