// Inputs, outputs, arguments and results. They arrive as text, and what is JSON is laid out.

const lineWidth = () => (innerWidth < 600 ? 38 : 58);

/** The object or list that a text spells, else undefined. */
function asData(text) {
  if (!/^\s*[[{]/.test(text ?? "")) return undefined;
  // Long integers, such as ids, would otherwise be rounded.
  const exact = (_, value, { source } = {}) => (/^-?\d{16,}$/.test(source) ? JSON.rawJSON(source) : value);
  try {
    return JSON.parse(text, JSON.rawJSON && /\d{16}/.test(text) ? exact : undefined);
  } catch {
    return undefined;
  }
}

const isNested = (value) => typeof value === "object" && value !== null && !JSON.isRawJSON?.(value);

/** On one line where that fits, and else an item a line. */
function enclosed(open, items, close) {
  const line = open + items.join(", ") + close;
  if (line.length <= lineWidth() || !items.length) return line;
  return `${open}\n${items.join(",\n").replace(/^/gm, "  ")}\n${close}`;
}

function layOut(value) {
  if (!isNested(value)) return JSON.stringify(value);
  if (Array.isArray(value)) return enclosed("[", value.map(layOut), "]");
  return enclosed("{", Object.entries(value).map(([key, item]) => `${JSON.stringify(key)}: ${layOut(item)}`), "}");
}

/** With its keys in the order of `model`, or sorted, since their order is no difference. */
function reordered(value, model) {
  if (!isNested(value)) return value;
  if (Array.isArray(value)) return value.map((item, index) => reordered(item, model?.[index]));
  const first = isNested(model) ? Object.keys(model).filter((key) => Object.hasOwn(value, key)) : [];
  const keys = new Set([...first, ...Object.keys(value).sort()]);
  return Object.fromEntries([...keys].map((key) => [key, reordered(value[key], model?.[key])]));
}

const dataLike = (text, model) => (asData(model) ? reordered(asData(text), asData(model)) : asData(text));

/** A value for reading. `model` is the value that it is shown beside. */
function valueText(text, model) {
  const data = dataLike(text, model);
  return data ? layOut(data) : (text ?? "");
}

/** What to say in place of a value that would show as nothing. */
function blank(text) {
  if (text?.trim()) return null;
  return make("em.blank", text == null ? "null" : text ? "only white space" : "empty");
}

const valueBlock = (text) => make(asData(text) ? "pre" : "div.text", blank(text) ?? valueText(text));

/** A value that is longer than `limit` is folded under its size and its start. */
function foldedIfLong(text, limit) {
  if (!(text?.length > limit)) return valueBlock(text);
  const summary = [make("span.size", counted(text.length, "character")), make("span.preview", text.slice(0, 300))];
  return fold(summary, valueBlock(text));
}

/** Such as `issue_refund(id="A17", amount=20)`. */
function callText(call, model) {
  const data = dataLike(call.arguments, model?.arguments);
  if (!data || Array.isArray(data)) return `${call.name}(${valueText(call.arguments)})`;
  return enclosed(`${call.name}(`, Object.entries(data).map(([key, item]) => `${key}=${layOut(item)}`), ")");
}
