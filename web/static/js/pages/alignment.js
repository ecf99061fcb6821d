// Lines up two lists, so that what they share stands side by side.

const MOST_CELLS = 4_000_000;

/**
 * Pairs `[left, right]` in order, where an item that only one list has is paired with undefined. The pairs with equal
 * keys are a longest common subsequence, unless the lists differ over too long a stretch to search.
 */
export function align(left, right, keyOf = String) {
  const [a, b] = [left.map(keyOf), right.map(keyOf)];
  let [start, end] = [0, 0];
  while (start < Math.min(a.length, b.length) && a[start] === b[start]) start++;
  while (start + end < Math.min(a.length, b.length) && a.at(-1 - end) === b.at(-1 - end)) end++;
  const [rows, columns] = [a.length - start - end, b.length - start - end];
  const searched = rows * columns <= MOST_CELLS;
  const same = (i, j) => searched && a[start + i] === b[start + j];
  // The length of the longest common subsequence from each place on.
  const lengths = new Uint16Array(searched ? (rows + 1) * (columns + 1) : 0);
  const from = (i, j) => lengths[i * (columns + 1) + j] ?? 0;
  for (let i = rows - 1; searched && i >= 0; i--)
    for (let j = columns - 1; j >= 0; j--)
      lengths[i * (columns + 1) + j] = same(i, j) ? 1 + from(i + 1, j + 1) : Math.max(from(i + 1, j), from(i, j + 1));
  const pairs = left.slice(0, start).map((item, index) => [item, right[index]]);
  for (let [i, j] = [0, 0]; i < rows || j < columns;) {
    if (i < rows && j < columns && same(i, j)) pairs.push([left[start + i++], right[start + j++]]);
    else if (j === columns || (i < rows && from(i + 1, j) >= from(i, j + 1)))
      pairs.push([left[start + i++], undefined]);
    else pairs.push([undefined, right[start + j++]]);
  }
  return pairs.concat(left.slice(start + rows).map((item, index) => [item, right[start + columns + index]]));
}
