// The one command that accepts exactly the ticked requests.
import { allTicked, decisions, isWhole, verdictOn } from "./decisions.js";
import { canBeAccepted, groups, run } from "./rows.js";

export const CSV_NAME = "ticked.csv";
// More would not fit on every shell's command line.
const MAX_IDS = 100;
const PLAIN_ID = /^\w[\w.:@/-]*$/;

/** Whether `--group` would accept nothing that the reader has left out. */
export function acceptedAsGroup(group) {
  if (!group.hasCommand || verdictOn(group) !== "accept") return false;
  return group.runWide || allTicked(group);
}

/** The command, or "" if nothing is accepted, and what a reader should know of it. */
export function acceptance() {
  const named = [...groups.values()].filter(acceptedAsGroup);
  const accepted = [...decisions.ticked].filter((request) => request.acceptable);
  const covered = new Set();
  for (const group of named.filter((each) => !each.runWide)) {
    for (const row of group.rows.filter(canBeAccepted)) covered.add(row.request);
  }
  // Only --ids accepts what the referee calls wrong.
  const overruled = accepted.filter((request) => request.calledWrong);
  const rest = accepted.filter((request) => !request.calledWrong && !covered.has(request));
  const needsCsv = rest.length > MAX_IDS || rest.some((request) => !PLAIN_ID.test(idOf(request)));
  const ids = (needsCsv ? overruled : [...overruled, ...rest]).map(idOf);
  const plain = ids.filter((id) => PLAIN_ID.test(id));

  const words = [];
  if (named.length) words.push("--group", ...named.map((group) => group.id));
  if (plain.length) words.push("--ids", ...plain);
  for (const id of ids.filter((each) => !PLAIN_ID.test(each))) {
    words.push(`--ids='${id.replaceAll("'", "'\\''")}'`);
  }
  if (needsCsv) words.push("--from_csv", CSV_NAME);
  return {
    command: words.length ? [run.acceptCommand, ...words].join(" ") : "",
    accepted,
    overruled,
    needsCsv,
    partlyListed: named.filter((group) => !group.runWide && !isWhole(group)),
    runWide: named.filter((group) => group.runWide),
  };
}

/** An id that stands for the request. `--ids` would split one at a comma. */
function idOf(request) {
  const ids = request.rows.filter(canBeAccepted).flatMap((row) => row.ids);
  return ids.find((id) => PLAIN_ID.test(id)) ?? ids.find((id) => !id.includes(",")) ?? ids[0];
}
