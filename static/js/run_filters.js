// The address holds the runs list's times in UTC, and the fields marked data-time-of show them in the reader's zone.
(() => {
  const hidden = (field) => field.form.elements[field.dataset.timeOf];

  function show() {
    for (const field of document.querySelectorAll("[data-time-of]")) {
      if (field === document.activeElement) continue;
      const moment = new Date(hidden(field).value);
      field.value = isNaN(moment) ? "" : new Date(moment - moment.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
    }
  }

  document.addEventListener("change", ({ target }) => {
    // A year that is still being typed is below the field's minimum.
    if (!target.matches("[data-time-of]") || !target.validity.valid) return;
    hidden(target).value = target.value && new Date(target.value).toISOString();
    target.form.requestSubmit();
  });
  document.addEventListener("transom:updated", show);
  document.addEventListener("transom:visited", show);
  addEventListener("popstate", () => document.activeElement.matches("[data-time-of]") && document.activeElement.blur());
  show();
})();
