// The forms of a post-mortem are sent without leaving the page, so that whatever is half-typed in the others survives.
//
//   data-background            on a form: send it so, and show the reply in its .form-reply
//   data-background="changes"  the same, with only the fields that the reader changed
//   data-based-on              on a textarea: the revision that its text started from
(() => {
  const sending = new WeakSet();
  const refresh = () => transom.visit(location.href, { history: null });

  // Once someone is in an editor, its text and the revision behind it must change together or not at all.
  document.addEventListener("focusin", ({ target }) => {
    if (target.matches("[data-based-on]")) target.setAttribute("hx-morph-skip", "");
  });

  document.addEventListener("reset", ({ target: form }) => {
    if (!form.matches("[data-background]")) return;
    for (const field of form.elements) {
      field.removeAttribute("hx-morph-skip");
      delete field.dataset.edited;
    }
    const editor = form.querySelector("details") ?? form.closest("details");
    if (editor) {
      editor.open = false;
      editor.querySelector("summary").focus();
    }
    if (!sending.has(form)) setTimeout(refresh);
  });

  addEventListener("beforeunload", (event) => {
    const typed = [...document.querySelectorAll("[data-background] textarea")];
    if (typed.some((field) => field.value !== field.defaultValue)) event.preventDefault();
  });

  function fieldsOf(form) {
    const fields = new URLSearchParams(new FormData(form));
    for (const field of form.elements) {
      if (field.dataset.basedOn) fields.set("based_on", field.dataset.basedOn);
      else if (field.type === "checkbox") fields.set(field.name, field.checked);
      else if (form.dataset.background === "changes" && field.value === field.defaultValue && field.type !== "hidden") fields.delete(field.name);
    }
    return fields;
  }

  async function send(url, body) {
    try {
      const response = await fetch(url, { method: "POST", body, redirect: "manual" });
      if (response.type === "opaqueredirect") return { text: "Not saved: you were signed out. Copy your text, then reload." };
      if (response.headers.get("Content-Type")?.startsWith("text/plain")) return { saved: response.ok, text: await response.text() };
      return { text: `Not saved: the server answered ${response.status}. Copy your text, then reload.` };
    } catch {
      return { text: "Not saved: the server cannot be reached. Try again in a moment." };
    }
  }

  document.addEventListener("submit", async (event) => {
    const form = event.target;
    if (!form.matches("[data-background]")) return;
    event.preventDefault();
    if (sending.has(form)) return;
    sending.add(form);
    const box = form.querySelector("[type=checkbox]");
    const lock = (locked) => [...form.elements].forEach((field) => (field.readOnly = locked));
    const ticked = box?.checked;
    lock(true);
    const { saved, text } = await send(event.submitter?.getAttribute("formaction") ?? form.getAttribute("action"), fieldsOf(form));
    lock(false);
    form.querySelector(".form-reply").textContent = text;
    if (saved && box && box.checked !== ticked) {
      // It was clicked again while the first click was on its way.
      sending.delete(form);
      return form.requestSubmit();
    }
    if (saved && box) box.defaultChecked = ticked;
    if (saved || box) form.reset();
    sending.delete(form);
    if (saved) refresh();
  });
})();
