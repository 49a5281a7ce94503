// Moving through the inbox: by keyboard, on a phone, and in a list that holds still under the pointer.
// No key decides anything.
(() => {
  const byId = (id) => document.getElementById(id);
  const card = () => document.querySelector("#inbox-detail .request");
  const isVisible = (element) => Boolean(element?.offsetParent);
  const requestOf = (address) => new URL(address, location.href).searchParams.get("request");
  const isOneColumn = () => isVisible(byId("inbox-rows")) !== isVisible(byId("inbox-detail"));

  // Counted from where the last press is leading, so that quick presses add up.
  function move(step) {
    const entries = [...document.querySelectorAll("a.entry")];
    const pending = "visiting" in document.documentElement.dataset && requestOf(transom.destination());
    const index = entries.findIndex((each) => (pending ? requestOf(each.href) === pending : each.ariaCurrent));
    const ahead = step > 0 ? entries.slice(index + 1) : entries.slice(0, index).reverse();
    const beyond = !pending && byId("inbox-detail").dataset[step > 0 ? "next" : "previous"];
    const next = index < 0 ? beyond : ahead.find((each) => !each.closest(".gone"))?.href ?? beyond;
    if (next) transom.visit(next);
  }

  // Only Enter presses an Approve that `a` led to. Any other character shows that words are being typed at the page.
  let reachedByKey;
  document.addEventListener("focusout", () => (reachedByKey = null));

  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, textarea, select")) return;
    if (event.target === reachedByKey && event.key.length === 1) {
      card().focus({ preventScroll: true });
      event.preventDefault();
    }
    const arrows = event.target.matches("a.entry") ? { ArrowDown: 1, ArrowUp: -1 } : {};
    const step = { j: 1, k: -1, ...arrows }[event.key];
    const control = /^[aer]$/.test(event.key) && card()?.querySelector(`[data-key-press="${event.key}"]`);
    if (step) move(step);
    else if (!control || "visiting" in document.documentElement.dataset) return;
    else if (event.key === "a") {
      control.focus();
      reachedByKey = control;
    } else control.click();
    event.preventDefault();
  });

  // At a request's own address the rows lead to another path, which would load a whole page and lose key presses.
  document.addEventListener("click", (event) => {
    const entry = event.target.closest("a.entry");
    if (event.target.closest("#sort-rows")) sort();
    if (!entry || event.defaultPrevented || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    transom.visit(entry.href);
  });

  // While a finger or the pointer may be on its way to a row, new rows go to the end and those that have left stay.
  let trueOrder = [];
  document.addEventListener("htmx:before:swap", ({ detail }) => {
    const shown = byId("inbox-rows");
    const fresh = detail.tasks.map((task) => task.fragment?.querySelector("#inbox-rows")).find(Boolean);
    if (!fresh) return;
    const arriving = new Map([...fresh.children].map((row) => [row.id, row]));
    trueOrder = [...arriving.keys()];
    const isInReach = isVisible(shown) && (isOneColumn() || shown.closest(".inbox-list").matches(":hover"));
    if (isInReach && shown.dataset.list === fresh.dataset.list) {
      fresh.prepend(...[...shown.children].map((row) => arriving.get(row.id) ?? gone(row)));
    }
  });

  function gone(row) {
    const copy = Object.assign(row.cloneNode(true), { className: "gone" });
    copy.removeAttribute("data-escalation");
    copy.querySelector(".entry-state").textContent = "no longer in this list";
    return copy;
  }

  const isSorted = () => !trueOrder.length && !document.querySelector(".gone")
    || [...byId("inbox-rows").children].map((row) => row.id).join() === trueOrder.join();

  function sort() {
    if (!isSorted()) byId("inbox-rows").replaceChildren(...trueOrder.map(byId));
    byId("sort-rows").hidden = true;
  }

  document.addEventListener("pointerleave", ({ target, pointerType }) => {
    if (pointerType === "mouse" && target.matches?.(".inbox-list") && !isOneColumn()) sort();
  }, true);

  // A request always opens at its question, and with the focus, so that its buttons are a few Tabs away.
  let opened;
  function arrive() {
    const now = isVisible(card()) ? card().id : undefined;
    if (now === opened) return;
    if (now) {
      if (isOneColumn() || card().getBoundingClientRect().top < 0) scrollTo(0, 0);
      if (!document.activeElement.matches("input, textarea, select")) card().focus({ preventScroll: true });
      const [row, list] = [document.querySelector(".entry[aria-current]"), document.querySelector(".inbox-list")];
      const [box, frame] = [row, list].map((each) => each?.getBoundingClientRect());
      if (box) list.scrollTop += Math.min(0, box.top - frame.top) + Math.max(0, box.bottom - frame.bottom);
    } else if (isOneColumn()) {
      byId(opened.replace("request", "entry"))?.scrollIntoView({ block: "center" });
    }
    opened = now;
  }
  // The browser would put a request that is reached by Back or Forward wherever the page was scrolled to.
  history.scrollRestoration = "manual";
  arrive();

  document.addEventListener("transom:updated", ({ detail }) => {
    byId("sort-rows").hidden = isSorted();
    if (detail.visited) arrive();
    // With nothing being read, the first request to arrive opens by itself.
    const vacant = document.querySelector("#inbox-detail[data-vacant]");
    const first = document.querySelector("[data-escalation] a.entry");
    if (isVisible(vacant) && first) {
      delete vacant.dataset.vacant;
      transom.visit(first.href, { history: "replace" });
    }
  });
})();
