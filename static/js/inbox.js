// The request card's buttons, and moving through the inbox by keyboard. No key decides anything.
(() => {
  const STEADY_MS = 700;

  function close(dialog) {
    dialog.close();
    document.querySelector(`[data-opens="${dialog.id}"]`)?.focus();
  }

  document.addEventListener("click", ({ target }) => {
    const opens = target.closest("[data-opens]")?.dataset.opens;
    if (opens) document.getElementById(opens).show();
    if (target.closest("[data-closes]")) close(target.closest("dialog"));
  });

  document.addEventListener("keydown", (event) => {
    const note = event.target.closest("dialog.note");
    if (note && event.key === "Escape") close(note);
    if (note && event.key === "Enter" && (event.ctrlKey || event.metaKey)) note.querySelector("form").requestSubmit();
    const step = { j: 1, k: -1 }[event.key];
    if (!step || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, textarea, select")) return;
    const entries = [...document.querySelectorAll("a.entry")];
    const next = entries[entries.findIndex((entry) => entry.hasAttribute("aria-current")) + step];
    next?.focus();
    next?.click();
  });

  // An Approve button that has just appeared or moved is out of reach for a moment, so that a click meant for what
  // was there before, or the second half of a double click, approves nothing.
  const places = new Map();
  function steady() {
    for (const button of document.querySelectorAll("[data-steady]")) {
      let top = 0;
      for (let each = button; each; each = each.offsetParent) top += each.offsetTop;
      if (!places.has(button.id) || Math.abs(places.get(button.id).top - top) > 8) {
        places.set(button.id, { top, until: performance.now() + STEADY_MS });
        setTimeout(steady, STEADY_MS + 10);
      }
      button.disabled = performance.now() < places.get(button.id).until && button !== document.activeElement;
    }
    for (const id of places.keys()) if (!document.getElementById(id)) places.delete(id);
  }
  steady();

  document.addEventListener("transom:updated", () => {
    steady();
    // With nothing being read, the first request to arrive opens by itself.
    const vacant = document.querySelector("#inbox-detail[data-vacant]");
    const first = document.querySelector("a.entry");
    if (vacant?.offsetParent && first) {
      delete vacant.dataset.vacant;
      transom.visit(first.href, { history: "replace" });
    }
  });
})();
