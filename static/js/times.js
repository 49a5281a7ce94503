// Shows each <time datetime> in the viewer's zone, and keeps ages and countdowns ticking.
(() => {
  // Ages are measured on the server's clock, since the viewer's may be wrong.
  const skew = Date.parse(document.body.dataset.now) - Date.now() || 0;
  const formatter = (options) => new Intl.DateTimeFormat(undefined, options);
  const full = formatter({ dateStyle: "medium", timeStyle: "long" });
  const fixed = {
    datetime: formatter({ dateStyle: "medium", timeStyle: "medium" }),
    date: formatter({ dateStyle: "medium" }),
    time: formatter({ timeStyle: "medium" }),
  };

  function roughly(seconds) {
    if (seconds < 60) return `${Math.floor(seconds)} s`;
    if (seconds < 3600) return `${Math.floor(seconds / 60)} min`;
    if (seconds < 172800) return `${Math.floor(seconds / 3600)} h`;
    return `${Math.floor(seconds / 86400)} days`;
  }

  function stopwatch(seconds) {
    if (seconds >= 86400) return roughly(seconds);
    const two = (number) => String(Math.floor(number)).padStart(2, "0");
    const minutes = Math.floor(seconds / 60);
    return `${minutes < 60 ? minutes : `${Math.floor(minutes / 60)}:${two(minutes % 60)}`}:${two(seconds % 60)}`;
  }

  function words(moment, format) {
    const age = (Date.now() + skew - moment) / 1000;
    if (format === "age") return stopwatch(Math.max(0, age));
    if (format !== "relative") return (fixed[format] ?? fixed.datetime).format(moment);
    if (age <= -1) return `in ${roughly(-age)}`;
    return age < 5 ? "just now" : `${roughly(age)} ago`;
  }

  function show(selector) {
    for (const element of document.querySelectorAll(selector)) {
      const moment = Date.parse(element.getAttribute("datetime"));
      if (Number.isNaN(moment)) continue;
      const text = words(moment, element.dataset.format);
      if (element.textContent === text) continue;
      element.textContent = text;
      element.title = full.format(moment);
    }
  }

  show("time[datetime]");
  document.addEventListener("transom:updated", () => show("time[datetime]"));
  setInterval(() => show('time[data-format="age"], time[data-format="relative"]'), 1000);
})();
