// The request card's buttons. Approve works only on what the person has had the time to see.
(() => {
  const STEADY_MS = 700;
  const approveButtons = () => [...document.querySelectorAll("[data-steady]")];

  // Approve is out of reach while another request loads, until an edit that came meanwhile is acknowledged, and for
  // a moment after it appears or moves: a click meant for what was there before then approves nothing.
  const heldUntil = new Map();
  const revisionsRead = new Map();

  function hold(button) {
    heldUntil.set(button.id, performance.now() + STEADY_MS);
    setTimeout(guard, STEADY_MS + 10);
  }

  function guard() {
    for (const button of approveButtons()) {
      const card = button.closest(".request");
      if (!revisionsRead.has(card.id)) revisionsRead.set(card.id, card.dataset.revision);
      const isUnread = revisionsRead.get(card.id) !== card.dataset.revision;
      card.querySelector(".reread").hidden = !isUnread;
      const isHeld = performance.now() < heldUntil.get(button.id) || "visiting" in document.documentElement.dataset;
      button.ariaDisabled = isUnread || isHeld ? "true" : null;
    }
  }

  function holdAll() {
    approveButtons().forEach(hold);
    guard();
  }
  holdAll();
  addEventListener("pageshow", ({ persisted }) => persisted && holdAll());
  document.addEventListener("transom:visiting", guard);
  document.addEventListener("transom:visited", guard);

  document.addEventListener("submit", (event) => {
    guard();
    const isLeaving = "visiting" in document.documentElement.dataset && event.target.closest("#inbox-detail");
    if (isLeaving || event.target.querySelector("[data-steady][aria-disabled]")) event.preventDefault();
  }, true);

  // A card that is settled on the run page keeps its height, so that those below it stay where they are.
  const heights = new CSSStyleSheet();
  document.adoptedStyleSheets.push(heights);
  let before = new Map();

  document.addEventListener("htmx:before:swap", () => {
    const watched = document.querySelectorAll('[data-steady], .request.compact[data-state="open"]');
    before = new Map([...watched].map((each) => [each.id, each.getBoundingClientRect()]));
  });

  document.addEventListener("transom:updated", () => {
    for (const { id } of document.querySelectorAll('.request.compact:not([data-state="open"])')) {
      if (before.has(id)) heights.insertRule(`#${id} { height: ${before.get(id).height}px; overflow: auto; }`);
    }
    for (const id of revisionsRead.keys()) if (!document.getElementById(id)) revisionsRead.delete(id);
    guard();
    for (const button of approveButtons()) {
      const [was, is] = [before.get(button.id), button.getBoundingClientRect()];
      if (!was || Math.hypot(was.top - is.top, was.left - is.left) > 8) hold(button);
    }
    guard();
  });

  // When someone else decides, a note is taken away in mid-sentence. The rest of the sentence must not act as shortcuts.
  const PAUSE_MS = 3000;
  let typedIn;
  let typingUntil = 0;
  document.addEventListener("htmx:before:swap", () => (typedIn = document.querySelector(".request textarea:focus")));
  document.addEventListener("transom:updated", () => {
    if (typedIn && typedIn !== document.activeElement) typingUntil = performance.now() + PAUSE_MS;
    typedIn = null;
  });
  addEventListener("pointerdown", () => (typingUntil = 0));
  addEventListener("keydown", (event) => {
    if (["Escape", "Tab"].includes(event.key)) typingUntil = 0;
    if (performance.now() >= typingUntil || event.ctrlKey || event.metaKey) return;
    typingUntil = performance.now() + PAUSE_MS;
    event.preventDefault();
    event.stopImmediatePropagation();
  }, true);

  function close(dialog) {
    dialog.close();
    holdAll();
    document.querySelector(`[data-opens="${dialog.id}"]`)?.focus();
  }

  document.addEventListener("click", ({ target }) => {
    const opens = target.closest("[data-opens]")?.dataset.opens;
    if (opens) document.getElementById(opens).show();
    if (target.closest("[data-closes]")) close(target.closest("dialog"));
    if (target.closest(".reread button")) {
      revisionsRead.delete(target.closest(".request").id);
      target.closest(".request").focus({ preventScroll: true });
    }
    // Each of these moves the cards that follow.
    if (opens || target.closest(".reread button")) holdAll();
  });

  document.addEventListener("keydown", (event) => {
    const note = event.target.closest("dialog.note");
    if (note && event.key === "Escape") close(note);
    if (note && event.key === "Enter" && (event.ctrlKey || event.metaKey)) note.querySelector("form").requestSubmit();
  });
})();
