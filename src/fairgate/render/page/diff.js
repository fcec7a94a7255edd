// Finding what two sequences share.

// The table is quadratic. Past this size, all between the shared start and end is one change.
const LARGEST_TABLE = 4_000_000;

/** Index pairs of a longest common subsequence of two lists of strings. */
function commonItems(a, b) {
  const shortest = Math.min(a.length, b.length);
  let start = 0;
  let end = 0;
  while (start < shortest && a[start] === b[start]) start++;
  while (end < shortest - start && a.at(-1 - end) === b.at(-1 - end)) end++;
  const [rows, columns] = [a.length - start - end, b.length - start - end];
  const pairs = Array.from({ length: start }, (_, index) => [index, index]);
  if (rows * columns <= LARGEST_TABLE) {
    const longest = Array.from({ length: rows + 1 }, () => new Uint16Array(columns + 1));
    const equal = (i, j) => a[start + i] === b[start + j];
    for (let i = rows - 1; i >= 0; i--)
      for (let j = columns - 1; j >= 0; j--)
        longest[i][j] = equal(i, j) ? longest[i + 1][j + 1] + 1 : Math.max(longest[i + 1][j], longest[i][j + 1]);
    for (let i = 0, j = 0; i < rows && j < columns; ) {
      if (equal(i, j)) pairs.push([start + i++, start + j++]);
      else if (longest[i + 1][j] >= longest[i][j + 1]) i++;
      else j++;
    }
  }
  for (let left = end; left > 0; left--) pairs.push([a.length - left, b.length - left]);
  return pairs;
}

/** Both lists cut into stretches `{ same, a, b }`, in which they agree or differ throughout. */
function align(a, b, keyOf = (item) => item) {
  const stretches = [];
  let [i, j] = [0, 0];
  for (const [x, y] of [...commonItems(a.map(keyOf), b.map(keyOf)), [a.length, b.length]]) {
    if (x > i || y > j) stretches.push({ same: false, a: a.slice(i, x), b: b.slice(j, y) });
    if (x === a.length) break;
    if (!stretches.at(-1)?.same) stretches.push({ same: true, a: [], b: [] });
    stretches.at(-1).a.push(a[x]);
    stretches.at(-1).b.push(b[y]);
    [i, j] = [x + 1, y + 1];
  }
  return stretches;
}

const wordsOf = (text) => text.match(/[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]|[\p{L}\p{N}_]+|\s+|./gsu) ?? [];

/** Both texts, with the words that only one of them has in `<del>` or `<ins>`. */
function wordDiff(before, after) {
  const stretches = [];
  for (const { same, a, b } of align(wordsOf(before), wordsOf(after))) {
    const [left, right, last] = [a.join(""), b.join(""), stretches.at(-1)];
    // A shared space between two changed words would cut one change in two.
    const changed = !same || (left === " " && last?.changed);
    if (changed && last?.changed) Object.assign(last, { left: last.left + left, right: last.right + right });
    else stretches.push({ changed, left, right });
  }
  const side = (name, tag) => stretches.map((each) => (each.changed && each[name] ? make(tag, each[name]) : each[name]));
  return [side("left", "del"), side("right", "ins")];
}
