// Shows how two texts differ.
import { absent, make, unseen, visible } from "./text.js";

const MAX_DIFF_CELLS = 4e6;

/** Nodes for both texts, with what is not in their longest common subsequence marked. */
export function difference(before, after) {
  if (!before || !after) return [alone(before, after, "del"), alone(after, before, "ins")];
  const [a, b] = tokens(before, after);
  const common = commonLengths(a, b);
  const left = [];
  const right = [];
  for (let i = 0, j = 0; i < a.length || j < b.length; ) {
    if (a[i] === b[j]) {
      addToken(left, "span", a[i++]);
      addToken(right, "span", b[j++]);
    } else if (j === b.length || (i < a.length && common[i + 1][j] >= common[i][j + 1])) {
      addToken(left, "del", a[i++]);
    } else {
      addToken(right, "ins", b[j++]);
    }
  }
  return [left, right];
}

function alone(text, other, tag) {
  if (text === null) return [absent("not known")];
  if (text === "") return [absent("none")];
  return other === null ? visible(text) : [make(tag, "", ...visible(text))];
}

/** Words if the table of them is small enough, else lines, else the whole texts. */
function tokens(before, after) {
  const split = (pattern) => [before, after].map((text) => text.match(pattern));
  const ways = [split(/[\p{L}\p{N}]+|./gsu), split(/[^\n]*\n|[^\n]+/g)];
  return ways.find(([a, b]) => a.length * b.length <= MAX_DIFF_CELLS) ?? [[before], [after]];
}

function commonLengths(a, b) {
  const common = Array.from({ length: a.length + 1 }, () => new Uint16Array(b.length + 1));
  for (let i = a.length - 1; i >= 0; i--) {
    for (let j = b.length - 1; j >= 0; j--) {
      const skipping = Math.max(common[i + 1][j], common[i][j + 1]);
      common[i][j] = a[i] === b[j] ? common[i + 1][j + 1] + 1 : skipping;
    }
  }
  return common;
}

function addToken(side, tag, token) {
  if (side.at(-1)?.localName !== tag) side.push(make(tag));
  const node = side.at(-1);
  if (tag === "span" || token === " ") node.append(token);
  else if (token === "\n") node.append(unseen(token), make("br"));
  else node.append(...visible(token));
}
