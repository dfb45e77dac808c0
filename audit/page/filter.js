// Chooses the entries that a filter lets through.

const NO_FILTER = Object.freeze({
  search: "", from: null, to: null, run: null, event: null, verdict: null, host: null, secret: null,
});
// `time` is in UTC, so a search for 14:32 would find another hour's events in it.
const UNSEARCHED_FIELDS = new Set(["v", "seq", "time", "conn", "sent", "received", "ms"]);

function searchTextOf(entry) {
  if (entry.searchText === null) {
    const parts = [endpointText(entry), targetText(entry)];
    for (const field in entry.record) {
      const value = entry.record[field];
      if (UNSEARCHED_FIELDS.has(field) || typeof value === "boolean") continue;
      parts.push(Array.isArray(value) ? value.map(asText).join(" ") : asText(value));
    }
    if (entry.event === "finding") parts.push(findingTitle(entry.record));
    entry.searchText = parts.join(" ").toLowerCase();
  }
  return entry.searchText;
}

function wordTest(word) {
  const moment = readMoment(word);
  if (moment?.date) {
    const { from, to } = periodOf(moment);
    return (entry) => (entry.time >= from && entry.time < to) || searchTextOf(entry).includes(word);
  }
  if (moment && moment.length < DAY_MS) {
    return (entry) => {
      const since = timeOfDay(entry.time) - moment.sinceMidnight;
      return since >= 0 && since < moment.length;
    };
  }
  if (word.includes("\\")) return (entry) => visible(searchTextOf(entry)).includes(word);
  const bare = word.replace(/^https?:\/\//, "");
  return (entry) => searchTextOf(entry).includes(bare);
}

function filterEntries(log, filter) {
  const { from, to, run, event, verdict, host, secret } = filter;
  const wordTests = filter.search.toLowerCase().split(/\s+/).filter(Boolean).map(wordTest);
  return log.entries.filter((entry) =>
    (event === null ? entry.event !== "seal" : entry.event === event) &&
    (from === null || entry.time >= from) &&
    (to === null || entry.time < to) &&
    (run === null || entry.run === run) &&
    (verdict === null || entry.verdict === verdict) &&
    (host === null || entry.host === host) &&
    (secret === null || entry.secrets.includes(secret)) &&
    wordTests.every((test) => test(entry)));
}

function isFiltered(filter) {
  return Object.keys(NO_FILTER).some((key) => filter[key] !== NO_FILTER[key]);
}
