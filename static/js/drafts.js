// Keeps what a person has typed, in this browser and for them alone, until the server has it.
//
// Any POST form that did not get through (the sign-in had lapsed, the server was away) is filled in again when its
// page is next opened. dashboard/accounts/unsent_forms.py leads back there, and says in a cookie which forms arrived.
//
//   data-draft="KEY"      on a form: also keep its text while it is typed, through other pages and reloads, until the
//                         form is saved or reset. The key must tell it from every other form of the installation.
//   data-unsent="PREFIX"  on an empty element with an id and hx-morph-skip: show here the drafts whose key starts so
//                         and whose form is gone. Without one, such a draft is shown at the foot of the window.
//   data-page="PATH"      on a form: the page to come back to, if that is not the address in the browser
(() => {
  const KEPT_MS = 7 * 86_400_000;
  const { user, postedFrom } = document.body.dataset;
  if (!user) return;
  const PREFIX = `transom-draft:${user}:`;
  const here = () => location.pathname + location.search;

  // A browser may refuse storage, or have none left. Typing and sending must work all the same.
  function stored(use, otherwise) {
    try {
      return use(localStorage) ?? otherwise;
    } catch {
      return otherwise;
    }
  }
  const keys = () => stored(Object.keys, []).filter((each) => each.startsWith(PREFIX)).map((each) => each.slice(PREFIX.length));
  const read = (key) => stored((storage) => JSON.parse(storage.getItem(PREFIX + key)));
  const discard = (key) => stored((storage) => storage.removeItem(PREFIX + key));
  function write(key, draft) {
    if (!Object.keys(draft.fields).length) return discard(key);
    stored((storage) => storage.setItem(PREFIX + key, JSON.stringify({ ...draft, at: Date.now() })));
  }

  const isTick = (field) => ["checkbox", "radio"].includes(field.type);
  const isSecret = (field) => field.type === "password" || /password|one-time-code/.test(field.autocomplete);
  // A box that must be ticked is a confirmation, which the person has to give again.
  const fieldsOf = (form) => [...form.querySelectorAll(":is(input:not([type=hidden], [type=file]), textarea, select)[name]")]
    .filter((field) => !isSecret(field) && !(field.type === "checkbox" && field.required));
  const nameOf = (field) => (isTick(field) ? `${field.name}=${field.value}` : field.name);

  function isChanged(field) {
    if (isTick(field)) return field.checked !== field.defaultChecked;
    if (!field.options) return field.value !== field.defaultValue;
    return field.selectedIndex !== Math.max(0, [...field.options].findIndex((option) => option.defaultSelected));
  }

  function keyOf(form) {
    const hidden = [...form.querySelectorAll("[type=hidden]:not([name=csrfmiddlewaretoken], [name^=form_])")];
    return form.dataset.draft ?? [form.getAttribute("action") ?? location.pathname, ...hidden.map((each) => each.value)].join(" ");
  }

  function keep(form, more = {}) {
    const key = keyOf(form);
    // In the answer to a POST, what was typed comes back as the fields' defaults.
    const earlier = postedFrom === undefined ? {} : read(key)?.fields;
    const isTyped = (field) => isChanged(field) || (postedFrom !== undefined && (!form.dataset.draft || nameOf(field) in (earlier ?? {})));
    const fields = fieldsOf(form).filter(isTyped).map((field) => {
      const label = field.labels[0]?.textContent.trim() || field.ariaLabel || field.name;
      return [nameOf(field), { label, value: isTick(field) ? field.checked : field.value, from: field.defaultValue }];
    });
    write(key, { fields: Object.fromEntries(fields), lasting: Boolean(form.dataset.draft), ...more });
  }

  function fill(form, draft) {
    for (const field of fieldsOf(form)) {
      const typed = draft.fields[nameOf(field)];
      if (!typed || (isChanged(field) && !isTick(field))) continue;
      // Such a form tells the server which text its writer started from, and that may have been changed since.
      if (form.matches("[data-background]") && typed.from !== undefined) field.defaultValue = typed.from;
      field[isTick(field) ? "checked" : "value"] = typed.value;
      if (field.options) field.dataset.edited = "";
      for (let box = field; (box = box.parentElement?.closest("details, dialog")); ) box.open = true;
    }
  }

  const element = (tag, properties, ...children) => {
    const made = Object.assign(document.createElement(tag), properties);
    made.append(...children);
    return made;
  };

  let notices = 0;
  function show(key, slot) {
    const texts = Object.values(read(key)?.fields ?? {}).filter(({ value }) => typeof value === "string" && value.trim());
    if (!texts.length || [...slot.children].some((each) => each.dataset.key === key)) return;
    const id = `unsent-${++notices}`;
    const lines = texts.map(({ label, value }) => (texts.length > 1 ? `${label}: ${value}` : value));
    const copy = element("button", { type: "button", className: "small" }, "Copy");
    const drop = element("button", { type: "button", className: "small quiet", onclick: () => (discard(key), notice.remove()) }, "Discard");
    const notice = element("div", { className: "banner is-warning stack tight", role: "status" },
      element("p", {}, element("b", { className: "banner-title" }, "Not sent"), "The form that you typed this in is gone."),
      element("p", { id, className: "text" }, lines.join("\n")),
      element("div", { className: "actions" }, copy, drop));
    copy.dataset.copy = id;
    notice.dataset.key = key;
    slot.append(notice);
  }

  const foot = document.body.appendChild(element("div", { className: "unsent-foot stack" }));
  const filledAs = new WeakMap();
  let present = new Map();

  function restore(isLost) {
    const before = present;
    present = new Map([...document.querySelectorAll("form[method=post]")].map((form) => [keyOf(form), form]));
    const slots = [...document.querySelectorAll("[data-unsent]")];
    for (const key of keys()) {
      const [form, draft] = [present.get(key), read(key)];
      const slot = slots.find((each) => key.startsWith(each.dataset.unsent));
      if (form && draft && filledAs.get(form) !== key && (draft.lasting || isLost(draft, false))) {
        fill(form, draft);
        if (!draft.lasting) discard(key);
      } else if (!form && draft && (slot || isLost(draft, before.has(key)))) {
        show(key, slot ?? foot);
      }
    }
    for (const [key, form] of present) filledAs.set(form, key);
  }

  document.addEventListener("input", ({ target }) => target.form?.dataset.draft && keep(target.form));
  document.addEventListener("reset", ({ target }) => discard(keyOf(target)));

  addEventListener("submit", ({ target: form, defaultPrevented }) => {
    if (defaultPrevented || form.method !== "post") return;
    if (form.getAttribute("action")?.endsWith("/sign-out/")) return keys().forEach(discard);
    const sent = { form_id: Math.random().toString(36).slice(2), form_page: form.dataset.page || postedFrom || here() };
    keep(form, sent);
    for (const [name, value] of Object.entries(sent)) {
      (form.elements[name] ?? form.appendChild(element("input", { type: "hidden", name }))).value = value;
    }
  });

  const [, arrived, outcome] = document.cookie.match(/(?:^|; )transom_form=(\w+)\.(\w+)/) ?? [];
  for (const key of keys()) {
    const draft = read(key);
    const hasArrived = arrived && draft?.form_id === arrived;
    if (!(Date.now() - draft?.at < KEPT_MS) || (hasArrived && (outcome === "saved" || !draft.lasting))) discard(key);
    else if (hasArrived) write(key, { fields: draft.fields, lasting: true });
  }
  restore((draft) => draft.form_page === here());
  document.addEventListener("transom:updated", ({ detail }) => restore((draft, wasHere) => draft.lasting && wasHere && !detail.visited));
})();
