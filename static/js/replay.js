// Replay: moves the run page's `at` through the run's events. The server draws each frame.
(async () => {
  const bar = document.getElementById("replay");
  if (!bar) return;
  const LONGEST_GAP_MS = 2_000; // Idle stretches are not sat through.
  const FRAME_MS = 150; // Browsers refuse more than about ten changes of address a second.
  const control = (name) => document.getElementById(`replay-${name}`);
  const [position, play] = [control("position"), control("play")];
  const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));

  const { seqs, gaps, firstBreak } = await (await fetch(bar.dataset.steps)).json();
  const last = seqs.length - 1;
  // Inferred events are replayed by their time, so seqs need not ascend. Another seq stands for the greatest below it.
  const indexOf = (seq) => Math.max(seqs.indexOf(seqs.reduce((best, each) => (each <= seq && each > best ? each : best), 0)), 0);
  const shown = () => indexOf(Number(new URL(location.href).searchParams.get("at")));

  // Events that came all at once are spread out enough to be seen, but not so far that a long run takes hours.
  const shortestGap = Math.min(250, 60_000 / seqs.length);
  let total = 0;
  const times = gaps.map((gap) => (total += Math.min(Math.max(gap, shortestGap), LONGEST_GAP_MS)));

  let wanted, drawing, playing;

  function mark(index) {
    position.value = wanted = index;
    position.setAttribute("aria-valuetext", `Event ${index + 1} of ${seqs.length}`);
    const url = new URL(location.href);
    url.searchParams.set("at", seqs[index]);
    control("link").textContent = url;
    return url;
  }

  // One frame is fetched at a time, and those that are overtaken meanwhile are skipped.
  async function go(index) {
    mark(Math.min(Math.max(index, 0), last));
    if (drawing) return;
    drawing = true;
    while (shown() !== wanted) await Promise.all([transom.visit(mark(wanted), { history: "replace" }), sleep(FRAME_MS)]);
    drawing = false;
  }

  function pause() {
    playing = clearInterval(playing);
    play.textContent = "Play";
  }

  function start() {
    if (wanted === last) go(0);
    let [moment, before] = [times[wanted], performance.now()];
    play.textContent = "Pause";
    playing = setInterval(() => {
      const now = performance.now();
      moment += (now - before) * control("speed").value;
      before = now;
      let index = wanted;
      while (index < last && times[index + 1] <= moment) index++;
      if (index !== wanted) go(index);
      if (index === last) pause();
    }, 50);
  }

  const jump = (index) => (pause(), go(index));
  play.addEventListener("click", () => (playing ? pause() : start()));
  position.addEventListener("input", () => jump(position.valueAsNumber));
  control("back").addEventListener("click", () => jump(wanted - 1));
  control("on").addEventListener("click", () => jump(wanted + 1));
  control("break").addEventListener("click", () => jump(indexOf(firstBreak)));
  control("leave").addEventListener("click", () => {
    pause();
    wanted = shown();
    const url = new URL(location.href);
    url.searchParams.delete("at");
    location.assign(url);
  });

  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input:not([type=range]), textarea, select")) return;
    const name = { k: "play", ",": "back", ".": "on" }[event.key];
    if (name) control(name).click();
  });

  // A link in the page was made for the frame on show, and the next frame would cancel its loading.
  document.addEventListener("click", ({ target }) => {
    if (!target.closest("a[href], tr[data-packet]")) return;
    pause();
    mark(shown());
  }, true);
  document.addEventListener("transom:visited", () => drawing || mark(shown()));

  position.max = last;
  mark(shown());
  if (firstBreak !== null) {
    control("mark").style.setProperty("--along", indexOf(firstBreak) / Math.max(last, 1));
    control("mark").hidden = control("break").hidden = false;
  }
  control("controls").disabled = false;
})();
