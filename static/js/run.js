// The run page: travelling packets, zooming, keys, and keeping the table where the reader left it.
(() => {
  const root = document.documentElement;
  const byId = (id) => document.getElementById(id);

  function change(values, options) {
    const url = new URL(location.href);
    for (const [key, value] of Object.entries(values)) {
      if (value === null) url.searchParams.delete(key);
      else url.searchParams.set(key, value);
    }
    return transom.visit(url, options);
  }

  // A packet travels along each arrow whose count has gone up.
  const countArrows = () => new Map([...document.querySelectorAll(".arrow")].map((each) => [each.id, +each.dataset.count]));
  let counts = countArrows();

  function travel(arrow, delay) {
    const dot = document.createElementNS(arrow.namespaceURI, "circle");
    dot.setAttribute("class", "traveller");
    dot.setAttribute("r", 7);
    dot.style.offsetPath = `path("${arrow.getAttribute("d")}")`;
    byId("travellers").append(dot);
    const duration = Math.min(1800, 700 + 2 * arrow.getTotalLength());
    const journey = dot.animate({ offsetDistance: ["0%", "100%"] }, { duration, delay, easing: "ease-in-out", fill: "both" });
    journey.onfinish = journey.oncancel = () => dot.remove();
  }

  document.addEventListener("transom:updated", () => {
    const before = counts;
    counts = countArrows();
    if (document.hidden || matchMedia("(prefers-reduced-motion: reduce)").matches) return;
    for (const [id, count] of counts) {
      const sent = Math.min(count - (before.get(id) ?? 0), 3);
      for (let each = 0; each < sent && byId("travellers").childElementCount < 30; each++) travel(byId(id), 180 * each);
    }
  });

  function zoomPlan(how) {
    const [plan, view] = [byId("plan"), byId("plan-view")];
    const { width, height } = plan.viewBox.baseVal;
    const tallest = parseFloat(getComputedStyle(view).maxHeight) - 1;
    const fitted = Math.min(width, view.offsetWidth, (tallest * width) / height);
    const wanted = how === "fit" ? fitted : plan.getBoundingClientRect().width * how;
    root.style.setProperty("--plan-width", `${Math.min(Math.max(wanted, fitted / 2), width * 3)}px`);
    root.toggleAttribute("data-plan-zoomed", how !== "fit" || fitted < Math.min(width, view.offsetWidth));
  }

  document.addEventListener("click", (event) => {
    const zoom = event.target.closest("[data-plan-zoom]");
    if (zoom) return zoomPlan(zoom.dataset.planZoom);
    const arrow = event.target.closest(".arrow");
    if (arrow) return transom.visit(byId(arrow.id.replace("arrow", "route")).getAttribute("href"));
    const row = event.target.closest("tr[data-packet]");
    if (row && !event.target.closest("a") && getSelection().isCollapsed) row.querySelector("a").click();
  });

  // Dragging across a chart zooms to that range. Its knots say which second lies at which percentage of its width.
  function secondsAt(chart, clientX) {
    const { left, width } = chart.getBoundingClientRect();
    const x = Math.min(Math.max((100 * (clientX - left)) / width, 0), 100);
    const knots = chart.dataset.knots.split(" ").map((knot) => knot.split(",").map(Number));
    const next = Math.max(knots.findIndex(([at]) => at >= x), 1);
    const [[x0, t0], [x1, t1]] = knots.slice(next - 1, next + 1);
    return t0 + ((x - x0) / (x1 - x0)) * (t1 - t0);
  }

  document.addEventListener("pointerdown", (down) => {
    const chart = down.target.closest("[data-knots]");
    if (!chart || down.button !== 0) return;
    const brush = Object.assign(document.createElement("div"), { className: "brush" });
    const dragging = new AbortController();
    const on = (type, listener) => addEventListener(type, listener, { signal: dragging.signal });
    const finish = () => (dragging.abort(), brush.remove());
    on("dragstart", (event) => event.preventDefault());
    on("pointercancel", finish);
    on("pointermove", ({ clientX }) => {
      const width = Math.abs(clientX - down.clientX);
      if (width < 5) return brush.remove();
      const [box, view] = [chart, byId("timeline-view")].map((each) => each.getBoundingClientRect());
      const [top, bottom] = [Math.max(box.top, view.top), Math.min(box.bottom, view.bottom)];
      const sides = { left: Math.min(clientX, down.clientX), top, width, height: bottom - top };
      for (const [side, pixels] of Object.entries(sides)) brush.style[side] = `${pixels}px`;
      document.body.append(brush);
    });
    on("pointerup", ({ clientX }) => {
      const dragged = brush.isConnected;
      finish();
      if (!dragged) return;
      // A drag that began and ended on one bar would also count as a click on it.
      const swallow = (click) => click.preventDefault();
      addEventListener("click", swallow, true);
      setTimeout(() => removeEventListener("click", swallow, true));
      const [from, to] = [down.clientX, clientX].map((x) => secondsAt(chart, x)).sort((a, b) => a - b);
      if (to - from > 0.001) change({ from: from.toFixed(4), to: to.toFixed(4), start: null });
    });
  });

  // A table that follows the newest drops its oldest rows, so it stops as soon as the reader scrolls away.
  let pinned = false;
  document.addEventListener("scroll", ({ target: view }) => {
    if (view.id !== "table-view") return;
    const atEnd = view.scrollHeight - view.scrollTop - view.clientHeight < 8;
    if (!atEnd && !pinned && "follow" in view.dataset) {
      pinned = true;
      change({ start: view.dataset.start }, { history: "replace" });
    } else if (atEnd && pinned && "mayFollow" in view.dataset) {
      pinned = false;
      change({ start: null }, { history: "replace" });
    }
  }, true);

  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, textarea, select")) return;
    const problem = byId("next-problem");
    if (event.key === "n") problem?.click();
    else if (event.key === "N" && problem) transom.visit(problem.dataset.previous);
    else if (event.key === "Escape") byId("close-drawer")?.click();
  });

  // The focus goes into a packet when it opens, and back to its row when it closes.
  let opened, start;
  const talks = new WeakSet();
  function settle() {
    const drawer = document.querySelector("[data-drawer]");
    const view = byId("table-view");
    if (view && "follow" in view.dataset) {
      if (pinned || start !== view.dataset.start) view.scrollTop = view.scrollHeight;
      pinned = false;
    } else if (view && start !== view.dataset.start && !pinned) view.scrollTop = 0;
    start = view?.dataset.start;
    if (drawer?.id !== opened) {
      document.querySelector("tr.chosen")?.scrollIntoView({ block: "nearest" });
      (drawer ?? byId(opened.replace("drawer", "open")))?.focus({ preventScroll: true });
      opened = drawer?.id;
    }
    showNewestTalk();
  }

  function showNewestTalk() {
    const talk = document.querySelector(".conversation");
    if (!talk || talks.has(talk)) return;
    talks.add(talk);
    if ("follow" in talk.dataset) talk.scrollTop = talk.scrollHeight;
  }

  document.addEventListener("transom:visited", settle);
  document.addEventListener("transom:updated", showNewestTalk);
  settle();
})();
