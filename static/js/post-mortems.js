// The forms of a post-mortem are sent without leaving the page, so that whatever is half-typed in the others survives.
//
//   data-background            on a form: send it so, and show the reply in its .form-reply
//   data-background="changes"  the same, with only the fields that the reader changed
//
// An update leaves a field alone once the reader is in it, so its default is the text that they started from. That goes
// along as form_opened, and the server answers 409 if someone else has changed the same thing.
(() => {
  const sending = new WeakSet();
  const refresh = () => transom.visit(location.href, { history: null });
  const isText = (field) => ["text", "textarea"].includes(field.type);

  htmx.registerExtension("same-starting-text", {
    htmx_before_morph_node: (old) => !(old === document.activeElement && isText(old) && old.closest("[data-background]")),
  });

  document.addEventListener("reset", ({ target: form }) => {
    if (!form.matches("[data-background]")) return;
    for (const field of form.elements) delete field.dataset.edited;
    const editor = form.querySelector("details") ?? form.closest("details");
    if (editor) {
      editor.open = false;
      editor.querySelector("summary").focus();
    }
    if (sending.has(form)) return;
    form.querySelector(".form-reply").textContent = "";
    setTimeout(refresh);
  });

  function fieldsOf(form) {
    const fields = new URLSearchParams(new FormData(form));
    const opened = {};
    for (const field of form.elements) {
      if (field.type === "checkbox") fields.set(field.name, field.checked);
      else if (isText(field) && form.dataset.background === "changes" && field.value === field.defaultValue) fields.delete(field.name);
      else if (isText(field)) opened[field.name] = field.defaultValue;
    }
    fields.set("form_opened", JSON.stringify(opened));
    return fields;
  }

  async function send(url, body) {
    try {
      const response = await fetch(url, { method: "POST", body, redirect: "manual" });
      if (response.type === "opaqueredirect") return { text: "Not saved: you were signed out. Reload to sign in: your text is kept." };
      if (response.status === 409) return await response.json();
      if (response.headers.get("Content-Type")?.startsWith("text/plain")) return { saved: response.ok, text: await response.text() };
      return { text: `Not saved: the server answered ${response.status}. Reload and try again: your text is kept.` };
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
    const url = event.submitter?.getAttribute("formaction") ?? form.getAttribute("action");
    const { saved, text, conflicts = {} } = await send(url, fieldsOf(form));
    lock(false);
    form.querySelector(".form-reply").textContent = text;
    for (const [name, { stored, proposed }] of Object.entries(conflicts)) {
      Object.assign(form.elements[name], { defaultValue: stored, value: proposed });
      form.elements[name].dispatchEvent(new Event("input", { bubbles: true }));
    }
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
