// No click is lost or counted twice. A form that is on its way is not sent again, and while the server is away the page
// stays, with whatever is typed in it, instead of giving way to the browser's error page.
(() => {
  const RESEND_AFTER_MS = 10_000; // The reader may have stopped the page from loading.
  const RETRY_MS = 700;
  const notice = document.getElementById("click-notice");
  let sentAt = new WeakMap();
  let wanted, checked;

  const say = (text) => Object.assign(notice, { hidden: !text, textContent: text ?? "" });
  // A closed socket proves nothing, as a proxy may allow none.
  const mayBeAway = () => "away" in document.documentElement.dataset;
  const answers = () => fetch(document.querySelector("link[rel=icon]").href, { method: "HEAD", cache: "no-store" })
    .then((response) => response.ok, () => false);

  // Only the latest click is followed.
  async function whenBack(go) {
    wanted = go;
    while (!(await answers())) {
      if (wanted !== go) return;
      say("The server cannot be reached. The page will open as soon as it is back.");
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
    if (wanted !== go) return;
    say(null);
    go();
  }

  addEventListener("click", (event) => {
    const link = event.target.closest("a[href]:not([target], [download], [href^='#'])");
    if (!link || !mayBeAway() || event.defaultPrevented || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    const url = new URL(link.getAttribute("href"), location.href);
    if (url.origin !== location.origin) return;
    event.preventDefault();
    whenBack(() => location.assign(url));
  });

  addEventListener("submit", async (event) => {
    const { target: form, submitter } = event;
    if (form.matches("[data-background], [data-in-place]") || form === checked) return;
    const isOnItsWay = Date.now() - sentAt.get(form) < RESEND_AFTER_MS;
    if (!isOnItsWay && !mayBeAway()) return;
    event.preventDefault();
    event.stopImmediatePropagation();
    if (isOnItsWay) return;
    sentAt.set(form, Date.now());
    const isBack = await answers();
    sentAt.delete(form);
    // A decision is never sent later by itself: the person may have changed their mind by then.
    say(isBack ? null : "Not sent: the server cannot be reached. Nothing is lost, so try again in a moment.");
    if (!isBack) return;
    checked = form;
    form.requestSubmit(submitter);
    checked = null;
  }, true);

  addEventListener("submit", ({ target: form, defaultPrevented }) => {
    if (!defaultPrevented && form.method === "post") sentAt.set(form, Date.now());
  });
  addEventListener("pageshow", ({ persisted }) => persisted && (sentAt = new WeakMap()));

  transom.whenBack = whenBack;
})();
