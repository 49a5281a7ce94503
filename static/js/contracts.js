// What the page says of a contract holds for the text that was tried, and not for one typed or restored since.
(() => {
  const editor = document.getElementById("text");
  function mark() {
    const changed = editor.value !== editor.defaultValue;
    for (const each of document.querySelectorAll("[data-if-changed]")) each.hidden = !changed;
  }
  editor.addEventListener("input", mark);
  editor.form.addEventListener("reset", () => setTimeout(mark));
  mark();
})();
