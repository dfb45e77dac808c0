// The search field and the filters: they report changes, and show the filter in force.

// A tunnel can make a name for each query. Search and the table of hosts reach the rest.
const MENU_MAX = 500;

function commonest(entries, valuesOf) {
  const counts = new Map();
  for (const entry of entries) {
    for (const value of valuesOf(entry)) if (value) counts.set(value, (counts.get(value) ?? 0) + 1);
  }
  return [...counts].sort((a, b) => b[1] - a[1]).slice(0, MENU_MAX).map(([value]) => value).sort();
}

function createMenu(key, choices, change, label = (value) => value) {
  const menu = byId(key);
  const values = [];
  const add = (value) => {
    values.push(value);
    menu.append(element("option", "", value === null ? "All" : label(value)));
  };
  [null, ...choices].forEach(add);
  menu.addEventListener("change", () => change({ [key]: values[menu.selectedIndex] }));
  return (filter) => {
    if (!values.includes(filter[key])) add(filter[key]);
    menu.selectedIndex = values.indexOf(filter[key]);
    menu.classList.toggle("set", filter[key] !== null);
  };
}

function createMomentField(key, log, change) {
  const field = byId(key);
  field.addEventListener("input", () => field.setCustomValidity(""));
  field.addEventListener("change", () => {
    const typed = field.value.trim();
    const moment = readMoment(typed);
    if (typed && !moment) {
      field.setCustomValidity(`Write a time as 14:32, or as ${dateText(log.last)} 14:32:05.`);
      field.reportValidity();
    } else {
      change({ [key]: moment && periodOf(moment, log)[key] });
    }
  });
  return (filter) => {
    // A period's end lies just past it, but people name the last second in it.
    const [last, wholeSecond] = key === "to" ? [filter.to - 1, ".999"] : [filter.from, ".000"];
    field.value = filter[key] === null ? "" : momentText(last).replace(wholeSecond, "");
    field.setCustomValidity("");
    field.classList.toggle("set", filter[key] !== null);
  };
}

function createControls(log, change) {
  const search = byId("search");
  const runLabel = (run) => joined([run.id, whenText(run.began, log)]);
  const fields = [
    createMomentField("from", log, change),
    createMomentField("to", log, change),
    createMenu("run", log.runs, change, runLabel),
    createMenu("event", commonest(log.entries, (entry) => [entry.event]), change),
    createMenu("verdict", VERDICTS, change),
    createMenu("host", commonest(log.entries, (entry) => [entry.host]), change),
    createMenu("secret", commonest(log.entries, (entry) => entry.secrets), change),
  ];

  search.addEventListener("input", () => change({ search: search.value }));
  byId("clear").addEventListener("click", () => change(NO_FILTER));
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.ctrlKey || event.metaKey) return;
    if (event.target instanceof HTMLInputElement) return;
    event.preventDefault();
    search.focus();
    search.select();
  });
  return (filter) => {
    if (search.value !== filter.search) search.value = filter.search;
    search.classList.toggle("set", filter.search !== "");
    byId("clear").setAttribute("aria-disabled", !isFiltered(filter));
    for (const show of fields) show(filter);
  };
}
