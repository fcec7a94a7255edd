// Keeps the list and the open case in step with the address, and handles clicks and keys.

const rows = readRows();
const list = byId("cases");
let state = {};
let listed = [];

function go(changes, { replace = false } = {}) {
  const address = addressOf({ ...state, ...changes });
  if (address !== addressOf(state)) history[replace ? "replaceState" : "pushState"](null, "", address);
  update();
}

const opening = (row) => ({ case: row?.label ?? "", left: "", right: "" });

function update() {
  const [before, focused] = [state, document.activeElement.id];
  state = readAddress();
  const differs = (...names) => names.some((name) => state[name] !== before[name]);
  if (differs("q", "filter", "suite")) showList();
  if (differs("case", "q", "left", "right")) showCase(differs("case", "q"));
  if (differs("case")) currentRow(state.case || before.case)?.scrollIntoView({ block: "nearest" });
  if (differs("case") && !state.case) currentRow(before.case)?.focus();
  else if (focused) byId(focused)?.focus({ preventScroll: true });
  showPosition();
}

function showList() {
  const terms = termsOf(state.q);
  const found = rows.filter((row) => (!state.suite || row.suite === state.suite) && matches(row, terms));
  const filter = Object.hasOwn(KINDS, state.filter) ? state.filter : "";
  listed = found.filter((row) => !filter || row.kinds.includes(filter));
  showFilters(found, filter, (kind) => go({ filter: kind }));
  if (byId("search").value !== state.q) byId("search").value = state.q;
  byId("suite").value = state.suite;
  byId("count").value = `${number(listed.length)} of ${counted(rows.length, "case")}`;
  byId("none").hidden = listed.length > 0;
  list.replaceChildren();
  buildRows(PAGE);
  // The list scrolls by itself beside a case, and with the page on a narrow screen.
  byId("results").scrollTop = 0;
  if (byId("browser").getBoundingClientRect().top < 0) byId("browser").scrollIntoView();
}

function buildRows(total) {
  const terms = termsOf(state.q);
  const added = listed.slice(list.children.length, total);
  list.append(...added.map((row) => rowElement(row, terms, addressOf({ ...state, ...opening(row) }))));
  byId("more").hidden = list.children.length === listed.length;
}

const positionOf = (label) => listed.findIndex((row) => row.label === label);

function currentRow(label = state.case) {
  const position = positionOf(label);
  if (position >= list.children.length) buildRows(position + PAGE);
  return list.children[position];
}

function showPosition() {
  const position = positionOf(state.case);
  list.querySelector("[aria-current]")?.removeAttribute("aria-current");
  list.children[position]?.setAttribute("aria-current", "true");
  byId("position").textContent = position < 0 ? "" : `${number(position + 1)} of ${number(listed.length)}`;
  byId("previous").disabled = position <= 0;
  byId("next").disabled = position === listed.length - 1;
}

/** The runs that the address names, else the case's own choice, unless only another holds the match. */
function chosenRuns(details, terms) {
  const byKey = (key) => details.runs.find((run) => run.key === key);
  const holds = (value) => holdsAll(shownText(value).toLowerCase(), terms);
  let [left, right] = [byKey(details.left), byKey(details.right)];
  if (!holds([{ ...details, runs: [left, right] }, state.case])) {
    const other = details.runs.find((run) => holds([{ ...details, runs: run }, state.case]));
    if (other?.stored) left = other;
    else right = other ?? right;
  }
  if (byKey(state.right)?.stored !== true) right = byKey(state.right) ?? right;
  if (state.left) left = byKey(state.left);
  return [left === right ? undefined : left, right];
}

function showCase(fromTheTop) {
  const [row, terms] = [rows.find((each) => each.label === state.case), termsOf(state.q)];
  document.body.classList.toggle("reading", Boolean(row));
  byId("case").replaceChildren();
  if (!row) return;
  const details = detailsOf(row);
  const [left, right] = chosenRuns(details, terms);
  const choose = (sides) => {
    // Choosing the run that is on the left swaps the two.
    const swapped = sides.right === left?.key && !sides.left;
    go({ left: swapped ? right.key : (left?.key ?? "none"), right: right.key, ...sides }, { replace: true });
  };
  byId("case").append(make("div", caseView(row, details, left, right, choose)));
  byId("sections").replaceChildren(...sectionLinks(byId("case")));
  markMatches(byId("case"), terms);
  if (!fromTheTop) return;
  byId("reader").scrollTop = 0;
  scrollTo(0, 0);
  byId("case").querySelector("section mark")?.scrollIntoView({ block: "center" });
}

/** Stepping through cases leaves one entry in the history, not one for each. */
function openAt(position) {
  if (!listed[position]) return;
  go(opening(listed[position]), { replace: Boolean(state.case) });
  currentRow().focus();
}

function move(by) {
  const from = positionOf(state.case || document.activeElement.row?.label);
  openAt(from < 0 ? 0 : from + by);
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  const search = byId("search");
  const toSearch = () => {
    if (!search.checkVisibility()) go(opening(null));
    search.focus();
    search.select();
  };
  const arrows = event.target.row ? { ArrowDown: () => move(1), ArrowUp: () => move(-1) } : {};
  const keys =
    event.target === search
      ? { Enter: () => openAt(0), ArrowDown: () => openAt(0) }
      : { j: () => move(1), k: () => move(-1), "/": toSearch, Escape: () => go(opening(null)), ...arrows };
  if (!keys[event.key]) return;
  event.preventDefault();
  keys[event.key]();
}

const suites = new Set(rows.map((row) => row.suite).sort());
for (const name of suites) byId("suite").add(new Option(name, name));
byId("suite").hidden = suites.size < 2;
byId("suite").onchange = (event) => go({ suite: event.target.value });
byId("search").oninput = (event) => go({ q: event.target.value }, { replace: Boolean(state.q) });
byId("more").onclick = () => buildRows(list.children.length + PAGE);
byId("close").onclick = () => go(opening(null));
byId("previous").onclick = () => move(-1);
byId("next").onclick = () => move(1);
list.onclick = (event) => {
  const row = event.target.closest(".row")?.row;
  if (!row || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go(opening(row));
};
new IntersectionObserver(([entry]) => entry.isIntersecting && byId("more").click()).observe(byId("more"));
addEventListener("keydown", onKey);
addEventListener("popstate", update);
history.scrollRestoration = "manual";
update();
