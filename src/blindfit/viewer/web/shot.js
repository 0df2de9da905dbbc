// One shot on the page: its layout, the current frame, and the controls that change it.

const WORST_SHOWN = 3;
const PLAY_SECONDS = 12;

class ShotView {
  constructor(scene) {
    Object.assign(this, { scene, frame: scene.first, circuit: 0, timer: null });
    const { machine, layers, measures, style, time, flags } = scene;
    for (const [name, colour] of Object.entries(style.colours)) {
      document.body.style.setProperty(`--${name}`, colour);
    }
    document.title = `${scene.name} · blindfit`;
    byId("machine").textContent = machine.name;
    byId("name").textContent = scene.name;
    byId("viewer").className = layers.length === 2 ? "compared" : "";
    const hint = "This shot has no labels. Add --prediction to see its flux surfaces.";
    byId("message").textContent = [...scene.notes, ...(layers.length ? [] : [hint])].join(" ");
    byId("legend").replaceChildren(...legendKeys(scene));

    const flagged = flags.filter((reasons) => reasons.length).length;
    Object.assign(byId("flagged"), {
      hidden: !flagged,
      textContent: `${flagged} flagged`,
      onclick: () => this.nextFlagged(),
    });
    Object.assign(byId("slider"), {
      max: time.length - 1,
      oninput: ({ target }) => this.show(+target.value),
    });
    byId("play").onclick = () => this.play(!this.timer);
    byId("measure").replaceChildren(...measures.map(({ name }) => new Option(name)));
    byId("measure").onchange = () => this.layOut();
    byId("ranking").hidden = !measures.length;
    byId("controls").hidden = false;
    this.layOut();
  }

  layOut() {
    const { scene } = this,
      measure = scene.measures[byId("measure").selectedIndex];
    this.rank(measure);
    const section = sectionCard(scene, (circuit) => this.choose(circuit));
    const upper = [
      ...(scene.layers.length === 2 ? [differenceCard(scene)] : []),
      thomsonCard(scene),
    ];
    const traces = tracesCard(
      scene,
      [...scene.traces, ...(measure ? [measureTrace(scene, measure)] : [])],
      this,
    );
    const row = element("div", "row", ...upper.map(({ node }) => node));
    byId("panels").replaceChildren(section.node, element("div", "column", row, traces.node));
    this.draws = [section, ...upper, traces].map(({ mount }) => mount());
    this.choose(this.circuit);
  }

  show(frame) {
    const { time, clock } = this.scene;
    this.frame = Math.max(0, Math.min(frame, time.length - 1));
    for (const draw of this.draws) draw(this.frame);
    byId("slider").value = this.frame;
    byId("time").textContent = `t = ${clock[this.frame]}`;
    byId("frame").textContent = `frame ${this.frame + 1} of ${time.length}`;
    [...byId("worst").children].forEach((button, n) =>
      button.setAttribute("aria-current", this.worst[n] === this.frame),
    );
  }

  /** Pick out one circuit, in the cross-section and among the traces. */
  choose(circuit) {
    this.circuit = circuit;
    for (const path of document.querySelectorAll("[data-circuit]")) {
      path.classList.toggle("chosen", +path.dataset.circuit === circuit);
    }
    this.show(this.frame);
  }

  rank(measure) {
    const { clock } = this.scene,
      values = measure?.values ?? [];
    this.worst = [...values.keys()]
      .filter((n) => !Number.isNaN(values[n]))
      .sort((a, b) => values[b] - values[a]);
    byId("worst").replaceChildren(
      ...this.worst
        .slice(0, WORST_SHOWN)
        .map((frame) =>
          Object.assign(element("button", "", clock[frame]), { onclick: () => this.show(frame) }),
        ),
    );
  }

  nextWorst() {
    if (!this.worst.length) return;
    this.place = this.worst[this.place] === this.frame ? (this.place + 1) % this.worst.length : 0;
    this.show(this.worst[this.place]);
  }

  nextFlagged() {
    const flagged = [...this.scene.flags.keys()].filter((n) => this.scene.flags[n].length);
    this.show(flagged.find((n) => n > this.frame) ?? flagged[0] ?? this.frame);
  }

  play(on) {
    const frames = this.scene.time.length,
      pause = Math.max(30, Math.min(150, (1000 * PLAY_SECONDS) / frames));
    clearInterval(this.timer);
    this.timer = on ? setInterval(() => this.show((this.frame + 1) % frames), pause) : null;
    byId("play").setAttribute("aria-pressed", on);
  }

  /** What a key does, if anything. */
  action({ key, shiftKey }) {
    const step = shiftKey ? 10 : 1;
    return {
      arrowleft: () => this.show(this.frame - step),
      arrowright: () => this.show(this.frame + step),
      home: () => this.show(0),
      end: () => this.show(Infinity),
      " ": () => this.play(!this.timer),
      w: () => this.nextWorst(),
      f: () => this.nextFlagged(),
    }[key.toLowerCase()];
  }
}

function measureTrace({ time }, { name, symbol, unit, values }) {
  const greatest = values.filter(Number.isFinite).reduce((a, b) => Math.max(a, b), 0) || 1;
  return {
    symbol,
    unit,
    time,
    limits: [0, 1.1 * greatest],
    series: [{ role: "ink", name, values }],
  };
}

function legendKeys({ layers, traces, flagged, thomson, style }) {
  const keys = layers.map(({ role }) => element("span", `key line ${role}`, role));
  if (traces.some(({ series }) => series.some(({ spread }) => spread))) {
    keys.push(element("span", "key band reconstruction", `±${style.sigmas}σ`));
  }
  if (flagged.length) keys.push(element("span", "key flag", "flagged"));
  if (thomson) keys.push(element("span", "key dots thomson", "Thomson"));
  if (layers.length) keys.push(element("span", "", "+ axis"), element("span", "", "× X-point"));
  return keys;
}
