// The page's state is its address, so a link, a reload and Back all give the same view.

const FIELDS = ["case", "q", "filter", "suite", "left", "right"];

function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries(FIELDS.map((name) => [name, given.get(name) ?? ""]));
}

function addressOf(state) {
  const given = FIELDS.filter((name) => state[name]).map((name) => [name, state[name]]);
  return `#${new URLSearchParams(given)}`.replaceAll("%2F", "/");
}
