"use strict";
// Everything that came from a run enters the page as a text node, never as markup.
const PAGE_SIZE = 50;
const COLUMNS = 4;
const MAX_DIFF_CELLS = 4e6;
const ORDER = { failed: 0, errored: 1, skipped: 2, passed: 3 };

const $ = (id) => document.getElementById(id);
const number = (value) => value.toLocaleString("en");
const countRecords = (some) => [...some].reduce((sum, row) => sum + row.ids.length, 0);

function make(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

// Text in backticks is shown as code.
function prose(text) {
  const parts = text.split("`");
  return parts.length % 2 ? parts.map((part, i) => (i % 2 ? make("code", "", part) : part)) : [text];
}

function readRows() {
  const lines = $("rows").textContent.split("\n").filter(Boolean);
  const rank = new Map([...causes.keys()].map((id, place) => [id, place]));
  return lines
    .map((line) => {
      const [ids, status, source, cause, labels, findings, measurements, fields, diff, command, doubt] =
        JSON.parse(line);
      const tags = [status, ...labels, ...findings.map(([type]) => type.replaceAll("*", ""))];
      if (doubt) tags.push("check first");
      return { ids, status, source, cause, labels, findings, measurements, fields, diff, command, doubt, tags };
    })
    .sort(
      (a, b) =>
        ORDER[a.status] - ORDER[b.status] ||
        !a.doubt - !b.doubt ||
        rank.get(a.cause) - rank.get(b.cause) ||
        (a.source < b.source ? -1 : a.source > b.source ? 1 : b.ids.length - a.ids.length),
    );
}

const causes = new Map([...document.querySelectorAll("[data-cause]")].map((b) => [b.dataset.cause, b.dataset]));
const rows = readRows();
const ticked = new Set();
const columns = Object.keys(rows.find((row) => Object.keys(row.fields).length)?.fields ?? {}).slice(0, COLUMNS);
const merged = rows.some((row) => row.ids.length > 1) || causes.size > 0;
const hasSources = rows.some((row) => row.source);
const tickAll = tickBox("Tick every row that matches", () => matching);
let matching = rows;
let page = 0;

// Filters

function fillSelect(select, everything, valuesOf, labelOf = (value) => value) {
  const counts = new Map();
  for (const row of rows)
    for (const value of new Set(valuesOf(row)))
      if (value) counts.set(value, (counts.get(value) ?? 0) + row.ids.length);
  select.add(new Option(everything, ""));
  for (const [value, count] of [...counts].sort((a, b) => b[1] - a[1]))
    select.add(new Option(`${labelOf(value)} (${number(count)})`, value));
  select.hidden = !counts.size;
  select.onchange = filter;
}

function searchText(row) {
  const parts = [row.ids, row.source, row.labels, row.findings, Object.values(row.fields), row.diff ?? []];
  return (row.text ??= parts.flat(2).join("\n").toLowerCase());
}

function filter() {
  const [status, cause, source] = ["status", "cause", "source"].map((id) => $(id).value);
  const wanted = $("search").value.trim().toLowerCase();
  matching = rows.filter(
    (row) =>
      (!status || row.tags.includes(status)) &&
      (!cause || row.cause === cause) &&
      (!source || row.source === source) &&
      (!wanted || searchText(row).includes(wanted)),
  );
  const command = causes.get(cause)?.command ?? "";
  $("settle").hidden = !command;
  $("settle").lastElementChild.textContent = command;
  show(0);
}

function filterBy(chosen) {
  for (const id of ["search", "status", "cause", "source"]) $(id).value = chosen[id] ?? "";
  filter();
  $("records").scrollIntoView();
}

// The table

function show(wanted) {
  page = wanted;
  const first = page * PAGE_SIZE;
  const shown = matching.slice(first, first + PAGE_SIZE);
  $("table").tBodies[0].replaceChildren(...shown.map(tableRow));
  $("previous").disabled = page === 0;
  $("next").disabled = first + PAGE_SIZE >= matching.length;
  $("count").textContent = shown.length
    ? `Rows ${number(first + 1)} to ${number(first + shown.length)} of ${number(matching.length)}` +
      ` (${number(countRecords(matching))} records)`
    : rows.length ? "No row matches." : "There is nothing to list.";
  showTicks();
}

function showTicks() {
  for (const box of $("table").querySelectorAll("input")) {
    const mine = box.rows();
    box.checked = mine.length > 0 && mine.every((row) => ticked.has(row));
  }
  $("download").textContent = `Download ${number(countRecords(ticked))} ticked as CSV`;
  $("download").disabled = $("untick").disabled = !ticked.size;
}

function tickBox(label, rowsOf) {
  const box = Object.assign(make("input"), { type: "checkbox", ariaLabel: label, title: label, rows: rowsOf });
  box.onchange = () => {
    for (const row of rowsOf()) box.checked ? ticked.add(row) : ticked.delete(row);
    showTicks();
  };
  return box;
}

function tableRow(row) {
  const cell = (className, text) => make("td", "", make("span", className, text.slice(0, 400)));
  const chips = [make("span", `chip ${row.status}`, row.status)];
  chips.push(...row.labels.map((label) => make("span", "chip label", label)));
  if (row.status === "passed" && row.findings.length) chips.push(make("span", "chip errored", "warning"));
  if (row.doubt) chips.push(make("span", "chip doubt", "check first"));
  const line = make("tr", "row", make("td", "", tickBox("Tick this row", () => [row])), make("td", "", ...chips));
  line.append(merged ? make("td", "number", number(row.ids.length)) : cell("text", row.ids[0]));
  line.append(...columns.map((name) => cell("value", row.fields[name] ?? "")));
  if (hasSources) line.append(cell("text quiet", row.source));
  if (!merged) line.append(cell("text", row.findings[0]?.[1] || measured(row)));
  Object.assign(line, { tabIndex: 0, ariaExpanded: "false" });
  const toggle = (event) => {
    if (event.target.type === "checkbox") return;
    const open = line.ariaExpanded === "true";
    line.ariaExpanded = String(!open);
    if (open) line.nextSibling.remove();
    else line.after(make("tr", "opened", Object.assign(make("td", "", ...details(row)), { colSpan: 99 })));
  };
  line.onclick = toggle;
  line.onkeydown = (event) => event.key === "Enter" && toggle(event);
  return line;
}

function measured(row) {
  return Object.entries(row.measurements ?? {}).map(([name, value]) => `${name} ${value}`).join(", ");
}

function details(row) {
  const block = (title, ...content) => make("div", "", make("h3", "", title), make("pre", "", ...content));
  const parts = row.doubt ? [make("p", "caveat", ...prose(row.doubt))] : [];
  for (const [type, message] of row.findings)
    parts.push(make("p", "text", make("b", "", `${type.replaceAll("*", "")}: `), message));
  if (row.measurements) parts.push(make("p", "", measured(row)));
  parts.push(make("div", "columns", ...Object.entries(row.fields).map(([name, text]) => block(name, text))));
  if (row.diff) {
    const [before, after] = difference(...row.diff);
    const [left, right] = JSON.parse(document.body.dataset.diffNames);
    parts.push(make("div", "columns diff", block(left, ...before), block(right, ...after)));
  }
  if (row.command) {
    const repeat = block("Repeat it ", row.command);
    const copy = make("button", "link", "Copy");
    copy.onclick = () => {
      getSelection().selectAllChildren(repeat.lastChild);
      navigator.clipboard?.writeText(row.command).then(() => (copy.textContent = "Copied"), () => {});
    };
    repeat.firstChild.append(copy);
    repeat.className = "command";
    parts.push(repeat);
  }
  const more = row.ids.length > 20 ? ` and ${number(row.ids.length - 20)} more` : "";
  const group = row.cause ? `Group ${row.cause}. ` : "";
  parts.push(make("p", "quiet", `${group}Ids: ${row.ids.slice(0, 20).join(", ")}${more}`));
  return parts;
}

// Both texts as nodes, with what is not in their longest common subsequence marked.
function difference(before, after) {
  const split = (pattern) => [before, after].map((text) => text.match(pattern) ?? []);
  const fits = ([a, b]) => a.length * b.length <= MAX_DIFF_CELLS;
  const [a, b] = [split(/[\p{L}\p{N}]+|[^]/gu), split(/[^\n]*\n|[^\n]+/g)].find(fits) ?? [[before], [after]];
  const common = Array.from({ length: a.length + 1 }, () => new Uint16Array(b.length + 1));
  for (let i = a.length - 1; i >= 0; i--)
    for (let j = b.length - 1; j >= 0; j--)
      common[i][j] = a[i] === b[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
  const left = [];
  const right = [];
  const add = (side, tag, token) => {
    if (side.at(-1)?.localName !== tag) side.push(make(tag));
    // A line break has no width, so a changed one would not be seen.
    side.at(-1).append(tag === "span" ? token : token.replace("\r", "\u240d").replace("\n", "\u21b5\n"));
  };
  for (let i = 0, j = 0; i < a.length || j < b.length; ) {
    if (a[i] === b[j]) {
      add(left, "span", a[i++]);
      add(right, "span", b[j++]);
    } else if (j === b.length || (i < a.length && common[i + 1][j] >= common[i][j + 1])) add(left, "del", a[i++]);
    else add(right, "ins", b[j++]);
  }
  return [left, right];
}

// The same guard as csvtext.py: no cell may start a formula, whichever separator a spreadsheet uses.
function csvCell(text) {
  return `"${text.replace(/(^\s*|[;\t\r\n]"*)(?=[=+\-@\uff1d\uff0b\uff0d\uff20])/g, "$1'").replaceAll('"', '""')}"`;
}

function download() {
  const line = (cells) => cells.map(csvCell).join(",") + "\r\n";
  // With a word before it, a spreadsheet cannot take an id such as 12345e678901 for a number.
  const run = `run ${document.body.dataset.run}`;
  const lines = [line(["submission_id", "run_id", "outcome", "group", "source", ...columns])];
  for (const row of rows.filter((each) => ticked.has(each))) {
    const shown = columns.map((name) => (row.fields[name] ?? "").slice(0, 1000));
    for (const id of row.ids) lines.push(line([id, run, row.status, row.cause, row.source, ...shown]));
  }
  const href = URL.createObjectURL(new Blob(["\ufeff", lines.join("")], { type: "text/csv" }));
  Object.assign(make("a"), { href, download: "ticked.csv" }).click();
}

// Start

const sourceName = document.body.dataset.sourceName;
const headings = [tickAll, "Outcome", merged ? "Records" : "Record", ...columns];
if (hasSources) headings.push(sourceName);
if (!merged) headings.push("Note");
$("table").tHead.append(make("tr", "", ...headings.map((heading) => make("th", "", heading))));
fillSelect($("status"), "Any outcome", (row) => row.tags);
fillSelect($("cause"), "Any cause", (row) => [row.cause], (id) => `${id} ${causes.get(id)?.title ?? ""}`);
fillSelect($("source"), `Any ${sourceName.toLowerCase()}`, (row) => [row.source]);
$("search").oninput = filter;
$("clear").onclick = () => filterBy({});
$("previous").onclick = () => show(page - 1);
$("next").onclick = () => show(page + 1);
$("download").onclick = download;
$("untick").onclick = () => {
  ticked.clear();
  showTicks();
};
for (const button of document.querySelectorAll("[data-cause], [data-source], [data-find]")) {
  const { cause, source, find } = button.dataset;
  const isSource = [...$("source").options].some((option) => option.value === find);
  button.onclick = () => filterBy(isSource ? { source: find } : { cause, source, search: find });
}
for (const node of document.querySelectorAll(".prose")) node.replaceChildren(...prose(node.textContent));
filter();
