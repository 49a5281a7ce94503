// Desktop notifications of new requests, from any open page of a project. They are switched on in the inbox.
(() => {
  const KEY = "transom-desktop-alerts";
  const count = () => document.getElementById("inbox-count");
  if (!("Notification" in window) || !isSecureContext || !count()) return;
  const isOn = () => localStorage.getItem(KEY) === "on" && Notification.permission === "granted";

  const toggle = document.getElementById("desktop-alerts");
  function label() {
    const blocked = Notification.permission === "denied";
    toggle.textContent = `Desktop notifications: ${blocked ? "blocked by the browser" : isOn() ? "on" : "off"}`;
    toggle.hidden = false;
  }
  if (toggle) label();
  toggle?.addEventListener("click", async () => {
    localStorage.setItem(KEY, isOn() ? "off" : "on");
    await Notification.requestPermission();
    label();
  });

  // The inbox says which request is the newest. Other pages only have the count.
  const list = () => document.getElementById("inbox-entries")?.dataset;
  const latest = () => Number(list()?.newest ?? count().textContent);
  let seen = latest();
  document.addEventListener("transom:updated", () => {
    const isNew = latest() > seen;
    seen = list() ? Math.max(seen, latest()) : latest();
    if (!isNew || !isOn() || document.hasFocus()) return;
    const inbox = count().closest("a").href;
    const { question, link = inbox } = list() ?? {};
    // One tag for the project, so that several open tabs show one notification.
    const notice = new Notification("Needs approval", { body: question || `${count().textContent} waiting`, tag: inbox, renotify: true });
    notice.onclick = () => {
      window.focus();
      location.assign(link);
    };
  });
})();
