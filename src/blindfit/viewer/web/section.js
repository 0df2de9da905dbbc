// The cross-sections: flux surfaces in the machine, and the difference between two maps.

const PLUS = "m-6,0h12m-6,-6v12";
const CROSS = "m-5,-5l10,10m0,-10l-10,10";

/** Make a card as wide as shows `extent` to scale, at the height that the layout gave it. */
function fitToScale(host, [r0, r1, z0, z1], greatestShare) {
  const sides = MARGIN.left + MARGIN.right,
    ends = MARGIN.top + MARGIN.bottom;
  const widest = greatestShare * byId("panels").clientWidth - sides;
  const scale = Math.min((host.clientHeight - ends) / (z1 - z0), widest / (r1 - r0));
  host.style.width = `${(r1 - r0) * scale + sides}px`;
  host.style.alignSelf = "center";
  const spare = ((host.clientHeight - ends) / scale - (z1 - z0)) / 2;
  const axes = { x: [r0, r1], y: [z0 - spare, z1 + spare], xLabel: "R (m)", yLabel: "Z (m)" };
  return new Plot(host, { ...axes, grid: false });
}

function sectionCard(scene, choose) {
  const { machine, layers, style } = scene;
  const host = element("div", "plot"),
    flags = element("div", ""),
    table = shapeTable(layers);
  flags.id = "flags";
  const children = [flags, host, scaleKey(style.current, "coil current  −", "+"), table.node];
  return card("to-scale section", "Cross-section", "", children, () => {
    const plot = fitToScale(host, machine.extent, 0.4),
      colourOf = colourScale(style.current);
    plot.path("passive", plot.around(...machine.passive.all()));
    const windings = machine.circuits.map(({ name, outlines }, circuit) => {
      const d = plot.around(...outlines.all());
      plot.path("casing", d).dataset.circuit = circuit;
      const winding = plot.path("winding", d);
      svg(winding, "title").append(name);
      winding.onpointerenter = () => choose(circuit);
      return winding;
    });
    const chamber = plot.clipped(plot.around(machine.wall), plot.area);
    const surfaces = layers.map((layer) => mountSurfaces(plot, chamber, scene, layer));
    plot.path("wall", plot.around(machine.wall));
    const outlines = layers.map((layer) => mountOutline(plot, chamber, layer));
    if (scene.thomson) plot.path("dots small thomson", plot.through(scene.thomson.channels, DOT));
    return (frame) => {
      scene.loads(frame).forEach((load, circuit) => {
        windings[circuit].style.fill = windings[circuit].style.stroke = `rgb(${colourOf(load)})`;
      });
      for (const draw of [...surfaces, ...outlines, table.draw]) draw(frame);
      flags.textContent = scene.flags[frame].join(", ");
    };
  });
}

function mountSurfaces(plot, chamber, { machine: { grid }, layers, style }, layer) {
  const glow = svg(chamber, "g");
  const open = plot.path(`open ${layer.role}`, "", chamber);
  const closed = plot.path(`surface ${layer.role}`, "", chamber);
  return (frame) => {
    const [axis, edge] = layer.limits(frame),
      boundary = layer.boundary(frame);
    const values = layer.psi(frame).map((psi) => (psi - axis) / (edge - axis));
    const map = refine({ values, width: grid.nr, height: grid.nz });
    const dr = (grid.r_max - grid.r_min) / (map.width - 1);
    const dz = (grid.z_max - grid.z_min) / (map.height - 1);
    const inner = [],
      outer = [];
    for (const line of contourLines(map, style.levels)) {
      const points = line.points.map((at, n) =>
        n % 2 ? grid.z_min + at * dz : grid.r_min + at * dr,
      );
      const confined = line.level < 1 && line.closed && encloses(boundary, points[0], points[1]);
      (confined ? inner : outer).push(plot.through(points));
    }
    closed.setAttribute("d", inner.join(""));
    open.setAttribute("d", outer.join(""));
    if (layer !== layers[0]) return;
    glow.replaceChildren();
    // A noisy map has hundreds of islands, and shading them would only be slow.
    for (const d of [plot.around(boundary), ...(inner.length < 20 ? inner : [])]) {
      plot.path(`area glow ${layer.role}`, d, glow);
    }
  };
}

function mountOutline(plot, chamber, layer) {
  const band = plot.path(`area band ${layer.role}`, "", chamber);
  const boundary = plot.path(`boundary ${layer.role}`),
    markers = plot.path(`marker ${layer.role}`);
  return (frame) => {
    band.setAttribute("d", plot.around(...layer.band.map((edge) => edge(frame))));
    boundary.setAttribute("d", plot.around(layer.boundary(frame)));
    markers.setAttribute(
      "d",
      plot.through(layer.axis(frame), PLUS) + plot.through(layer.xpoints(frame), CROSS),
    );
  };
}

function shapeTable(layers) {
  const symbols = Object.keys(layers[0]?.shape ?? {});
  const heads = symbols.map((symbol) => element("th", "", symbolOf(symbol)));
  const rows = layers.map(({ role }) =>
    element("tr", role, ...symbols.map(() => element("td", "", "–"))),
  );
  const draw = (frame) =>
    layers.forEach(({ shape }, row) =>
      symbols.forEach((symbol, column) => {
        rows[row].cells[column].textContent = number(shape[symbol][frame]);
      }),
    );
  return { node: element("table", "", element("tr", "", ...heads), ...rows), draw };
}

function differenceCard({ machine: { grid, wall }, layers, style, differenceLimit: limit }) {
  const host = element("div", "plot");
  const key = scaleKey(style.difference, `−${limit}`, `+${limit} mWb/rad`);
  return card("to-scale difference", "Δψ", "reconstruction − truth", [host, key], () => {
    const plot = fitToScale(host, [grid.r_min, grid.r_max, grid.z_min, grid.z_max], 0.25);
    const canvas = element("canvas", ""),
      colourOf = colourScale(style.difference);
    // Each pixel is centred on a node, and the browser blends between them.
    const dr = (grid.r_max - grid.r_min) / (grid.nr - 1),
      dz = (grid.z_max - grid.z_min) / (grid.nz - 1);
    const left = plot.x(grid.r_min - dr / 2),
      top = plot.y(grid.z_max + dz / 2);
    const width = plot.x(grid.r_max + dr / 2) - left,
      height = plot.y(grid.z_min - dz / 2) - top;
    Object.assign(canvas, { width: grid.nr, height: grid.nz });
    const sheet = element("div", "", canvas);
    sheet.style.cssText = `inset: 0; clip-path: path("${plot.around(wall)}")`;
    canvas.style.cssText = `position: absolute; left: ${left}px; top: ${top}px; width: ${width}px; height: ${height}px`;
    host.prepend(sheet);
    plot.path("wall", plot.around(wall));
    const boundaries = layers.map(({ role }) => plot.path(`boundary thin ${role}`));
    const image = new ImageData(grid.nr, grid.nz);
    image.data.fill(255);
    return (frame) => {
      const [truth, found] = layers.map((layer) => layer.psi(frame));
      truth.forEach((psi, n) => {
        const pixel = (grid.nz - 1 - Math.floor(n / grid.nr)) * grid.nr + (n % grid.nr);
        image.data.set(colourOf((1000 * (found[n] - psi)) / limit), 4 * pixel);
      });
      canvas.getContext("2d").putImageData(image, 0, 0);
      layers.forEach((layer, n) =>
        boundaries[n].setAttribute("d", plot.around(layer.boundary(frame))),
      );
    };
  });
}
