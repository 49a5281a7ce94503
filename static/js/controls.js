// Small behaviours that any page can ask for.
//
//   data-copy="ID"       on a button: copy that element's text
//   data-confirm="TEXT"  on a form: ask before submitting
//   data-auto-submit     on a form: submit when a select or a checkbox changes, or typing in a search field pauses
(() => {
  const openMenus = () => document.querySelectorAll("details.menu[open]");

  document.addEventListener("click", async ({ target }) => {
    for (const menu of openMenus()) menu.open = menu.contains(target) && !target.closest("a");
    const button = target.closest("[data-copy]");
    if (!button) return;
    const source = document.getElementById(button.dataset.copy);
    const label = (button.dataset.label ??= button.textContent);
    try {
      await navigator.clipboard.writeText(source.value ?? source.textContent);
      button.textContent = "Copied";
    } catch {
      // Browsers offer no clipboard over plain HTTP, except on localhost.
      source.closest("details")?.setAttribute("open", "");
      getSelection().selectAllChildren(source);
      button.textContent = "Selected: press Ctrl+C";
    }
    setTimeout(() => (button.textContent = label), 2000);
  });

  document.addEventListener("keydown", ({ key }) => {
    if (key !== "Escape") return;
    for (const menu of openMenus()) {
      menu.open = false;
      menu.querySelector("summary").focus();
    }
  });

  document.addEventListener("submit", (event) => {
    const question = event.target.dataset.confirm;
    if (question && !confirm(question)) {
      event.preventDefault();
      event.stopImmediatePropagation();
    }
  }, true);

  let typing;
  document.addEventListener("input", ({ target }) => {
    if (target.type !== "search" || !target.form?.matches("[data-auto-submit]")) return;
    clearTimeout(typing);
    typing = setTimeout(() => target.form.requestSubmit(), 250);
  });

  document.addEventListener("change", ({ target }) => {
    if (target.matches("select, [type=checkbox], [type=radio]") && target.form?.matches("[data-auto-submit]")) {
      target.form.requestSubmit();
    }
  });
})();
