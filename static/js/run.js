// The run page: travelling packets, zooming, keys, and keeping the table where the reader left it.
(() => {
  const root = document.documentElement;
  const byId = (id) => document.getElementById(id);

  function change(values, options) {
    const url = new URL(transom.destination());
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

  // The plan shrinks to fit its view for as long as it stays legible, and scrolls after that.
  const LEGIBLE = 0.72;
  let planZoom = "auto";
  function sizePlan() {
    const [plan, view] = [byId("plan"), byId("plan-view")];
    if (!view?.offsetWidth) return;
    const { width, height } = plan.viewBox.baseVal;
    const style = getComputedStyle(view);
    const across = Math.min(1, (view.clientWidth - 1) / width);
    const fit = Math.min(across, (parseFloat(style.maxHeight) - parseFloat(style.paddingBottom) - 1) / height);
    const scale = { fit, auto: Math.max(fit, Math.min(across, LEGIBLE)) }[planZoom] ?? planZoom;
    root.style.setProperty("--plan-width", `${scale * width}px`);
  }

  function zoomPlan(how) {
    const scale = byId("plan").clientWidth / byId("plan").viewBox.baseVal.width;
    planZoom = how === "fit" ? how : Math.min(Math.max(scale * how, 0.2), 3);
    sizePlan();
  }

  function reveal(element, view) {
    if (!element) return;
    const [box, frame] = [element, view].map((each) => each.getBoundingClientRect());
    if (box.top < frame.top || box.bottom > frame.bottom) view.scrollTop += box.top - frame.top - frame.height / 2;
  }

  addEventListener("resize", sizePlan);
  document.addEventListener("transom:updated", sizePlan);
  sizePlan();
  reveal(document.querySelector(".room.chosen"), byId("plan-view"));
  reveal(document.querySelector(".bar.on-path.is-failed, .bar.on-path.is-unacknowledged"), byId("timeline-view"));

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

  // The table and the conversation drop their oldest entries as they follow the newest. So when the reader scrolls
  // away, what is shown is pinned in the URL, as data-key=data-value, until they come back to the end.
  const CATCH_UP = 20;
  const pinned = new Set();
  document.addEventListener("scroll", ({ target: view }) => {
    const { key, value, later } = view.dataset ?? {};
    if (!key) return;
    const atEnd = view.scrollHeight - view.scrollTop - view.clientHeight < 8;
    if (!atEnd && !pinned.has(view) && "follow" in view.dataset && "running" in byId("run").dataset) {
      pinned.add(view);
      change({ [key]: value }, { history: "replace" });
    } else if (atEnd && later <= CATCH_UP && pinned.delete(view)) {
      change({ [key]: null }, { history: "replace" });
    }
  }, true);

  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, textarea, select")) return;
    const problem = byId("next-problem");
    if (event.key === "n") problem?.click();
    else if (event.key === "N" && problem) transom.visit(problem.dataset.previous);
    else if (event.key === "Escape") byId("close-drawer")?.click();
  });

  // A shortened name has a title for the pointer. This is the same for the keyboard.
  const wholeName = Object.assign(document.createElement("div"), { className: "whole-name", role: "tooltip" });
  function showWholeName() {
    const focused = document.querySelector("[data-whole]:focus-visible");
    if (!focused) return wholeName.remove();
    const { left, top } = focused.getBoundingClientRect();
    wholeName.textContent = focused.dataset.whole;
    byId("main").append(wholeName);
    wholeName.style.left = `${Math.max(0, Math.min(left, innerWidth - wholeName.offsetWidth))}px`;
    wholeName.style.top = `${Math.max(0, top - wholeName.offsetHeight - 4)}px`;
  }
  for (const type of ["focusin", "focusout", "scroll"]) document.addEventListener(type, showWholeName, true);

  // A list that is new, or has turned to another page, starts where reading goes on.
  const pages = new WeakMap();
  function placeLists(visited) {
    const query = new URLSearchParams(location.search);
    for (const view of document.querySelectorAll("[data-key]")) {
      const { key, value } = view.dataset;
      const [before, asked] = [pages.get(view), query.has(key)];
      pages.set(view, { value: Number(value), asked: visited ? asked : before?.asked });
      if (before && (!visited || (before.value === Number(value) && before.asked === asked))) continue;
      if (pinned.has(view) && asked && !before.asked) continue;
      pinned.delete(view);
      const fromEnd = "follow" in view.dataset || (key === "before" && !(value > before?.value));
      view.scrollTop = fromEnd ? view.scrollHeight : 0;
    }
  }

  // The focus goes into a packet when it opens, and back to its row when it closes.
  let opened;
  function settle() {
    placeLists(true);
    const drawer = document.querySelector("[data-drawer]");
    if (drawer?.id === opened) return;
    document.querySelector("tr.chosen")?.scrollIntoView({ block: "nearest" });
    (drawer ?? byId(opened.replace("drawer", "open")))?.focus({ preventScroll: true });
    opened = drawer?.id;
  }

  document.addEventListener("transom:updated", ({ detail }) => (detail.visited ? settle() : placeLists(false)));
  settle();
})();
