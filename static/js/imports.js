// Imports the files and folders that are dropped anywhere on a page with a drop zone, one file at a time.
(() => {
  const root = document.documentElement;
  if ("imports" in root.dataset) return;
  root.dataset.imports = "";
  const { url, largest } = document.getElementById("drop-zone").dataset;
  const styles = document.querySelector("#get-started link").cloneNode();
  let queue = Promise.resolve();
  let unfinished = 0;
  const inFolder = new WeakSet();

  const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

  function results() {
    // The empty runs list is replaced as soon as a run arrives, so its results and their styles go outside it.
    if (!document.getElementById("import-results")) {
      const list = element("div", { id: "import-results", className: "stack tight", ariaLive: "polite" });
      document.getElementById("main").prepend(list);
      document.head.append(styles);
    }
    return document.getElementById("import-results");
  }

  function add(files) {
    // A Claude Code session goes before its subagents' files, which only it can name.
    const order = (file) => `${file.name.startsWith("agent-") ? 1 : 0}${file.name}`;
    for (const file of files.sort((one, other) => order(one).localeCompare(order(other)))) {
      const card = element("article", { className: "card padded stack tight" });
      const body = element("div", { className: "stack tight" });
      body.append(element("p", { className: "muted", textContent: "Waiting" }));
      card.append(element("b", { textContent: file.name }), body);
      results().append(card);
      unfinished += 1;
      queue = queue.then(() => send(file, body)).finally(() => (unfinished -= 1));
    }
  }

  function fail(body, reason) {
    const line = element("p");
    line.append(element("span", { className: "state is-failed", textContent: "Not imported" }), ` ${reason}`);
    body.replaceChildren(line);
  }

  function send(file, body) {
    if (file.size > Number(largest)) {
      return fail(body, `It is larger than ${Math.floor(largest / 2 ** 20)} MiB (TRANSOM_MAX_IMPORT_BYTES).`);
    }
    const label = element("p", { className: "muted", ariaHidden: "true" });
    const bar = element("progress", { ariaLabel: `Importing ${file.name}` });
    const show = (stage, share) => {
      label.textContent = `${stage}: ${Math.floor(share * 100)}%`;
      bar.value = share;
    };
    body.replaceChildren(label, bar);
    show("Uploading", 0);

    // fetch cannot report the progress of an upload.
    const request = new XMLHttpRequest();
    const latest = () => {
      const isReport = request.status === 200 && request.getResponseHeader("Content-Type")?.includes("ndjson");
      return (isReport && JSON.parse(request.responseText.split("\n").at(-2) ?? "null")) || {};
    };
    request.open("POST", `${url}?${new URLSearchParams({ filename: file.name, ...(inFolder.has(file) && { inFolder: 1 }) })}`);
    request.setRequestHeader("Content-Type", "application/octet-stream");
    request.setRequestHeader("X-CSRFToken", document.querySelector("meta[name=csrf-token]").content);
    request.upload.onprogress = ({ loaded, total }) => show("Uploading", total ? loaded / total : 0);
    request.onprogress = () => show("Importing", latest().share ?? 1);
    return new Promise((done) => {
      request.onloadend = () => {
        const { html } = latest();
        if (html) body.innerHTML = html;
        else fail(body, explain(request));
        done();
      };
      request.send(file);
    });
  }

  function explain({ status, responseURL }) {
    if (status === 403 || responseURL.includes("/sign-in/")) return "You are signed out, or may not import here. Reload the page.";
    if (status === 413) return "The server, or a proxy in front of it, does not take files this large.";
    return "The connection broke or the server is away. Drop it again: nothing is stored twice.";
  }

  async function filesIn(entry) {
    if (entry.isFile) return [await new Promise((resolve, reject) => entry.file(resolve, reject))];
    const reader = entry.createReader();
    const files = [];
    let entries;
    while ((entries = await new Promise((resolve, reject) => reader.readEntries(resolve, reject))).length) {
      for (const each of entries) if (!each.name.startsWith(".")) files.push(...(await filesIn(each)));
    }
    for (const file of files) inFolder.add(file);
    return files;
  }

  const carriesFiles = (event) => event.dataTransfer?.types.includes("Files");
  document.addEventListener("dragover", (event) => {
    if (!carriesFiles(event)) return;
    event.preventDefault();
    root.dataset.dragging = "";
  });
  document.addEventListener("dragleave", ({ relatedTarget }) => relatedTarget || delete root.dataset.dragging);
  document.addEventListener("drop", async (event) => {
    if (!carriesFiles(event)) return;
    event.preventDefault();
    delete root.dataset.dragging;
    const dropped = [...event.dataTransfer.items].filter(({ kind }) => kind === "file").map((item) => {
      const entry = item.webkitGetAsEntry();
      return entry?.isDirectory ? filesIn(entry) : [item.getAsFile()];
    });
    add((await Promise.all(dropped)).flat());
  });
  document.addEventListener("change", ({ target }) => {
    if (target.id !== "import-files") return;
    add([...target.files]);
    target.value = "";
  });
  addEventListener("beforeunload", (event) => unfinished && event.preventDefault());
})();
