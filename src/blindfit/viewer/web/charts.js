// The time traces and the Thomson profiles.

function nearest(values, target, place = (value) => value) {
  let best = 0,
    least = Infinity;
  values.forEach((value, n) => {
    const distance = Math.abs(place(value) - target);
    if (distance < least) [best, least] = [n, distance];
  });
  return best;
}

/** `view` is the ShotView, which the traces steer. */
function tracesCard(scene, traces, view) {
  const rows = traces.map((trace, n) => {
    const last = n === traces.length - 1;
    const host = element("div", "plot"),
      readout = element("div", "readout");
    const caption = element(
      "div",
      "caption",
      symbolOf(trace.symbol),
      element("small", "", trace.unit),
    );
    const node = element("div", last ? "row last" : "row", caption, host, readout);
    return { trace, host, readout, last, node };
  });
  return card(
    "traces",
    "Time traces",
    "",
    rows.map(({ node }) => node),
    () => {
      const draws = rows.map((row) => mountTrace(scene, row, view));
      return (frame) => draws.forEach((draw) => draw(frame));
    },
  );
}

function mountTrace(scene, { trace, host, readout, last }, view) {
  const { time, series, limits } = trace;
  const plot = new Plot(host, {
    x: scene.span,
    y: limits,
    xLabel: last && "time (s)",
    yLabel: " ",
  });
  const strips = scene.flagged.map(([a, b]) => [
    a,
    limits[0],
    b,
    limits[0],
    b,
    limits[1],
    a,
    limits[1],
  ]);
  plot.path("area flag", plot.around(...strips));
  const coils = series[0].role === "coil";
  series.forEach(({ role, values, spread }, circuit) => {
    if (spread) plot.path(`area band ${role}`, plot.around(...bandPolygons(time, values, spread)));
    const line = plot.path(`line ${role}`, plot.through(pairs(time, values)));
    if (coils) line.dataset.circuit = circuit;
    const alone = values.map((value, n) =>
      Number.isFinite(values[n - 1]) || Number.isFinite(values[n + 1]) ? NaN : value,
    );
    plot.path(`dots ${role}`, plot.through(pairs(time, alone), DOT));
  });

  const cursor = host.appendChild(element("div", "cursor"));
  cursor.style.height = `${last ? plot.bottom : host.clientHeight}px`;
  host.onpointerdown = host.onpointermove = (event) => {
    const box = host.getBoundingClientRect(),
      at = plot.xAt(event.clientX - box.left);
    if (event.type === "pointerdown") host.setPointerCapture(event.pointerId);
    if (event.buttons) view.show(nearest(scene.time, at));
    else if (coils) {
      const sample = nearest(time, at);
      view.choose(nearest(series, event.clientY - box.top, ({ values }) => plot.y(values[sample])));
    }
  };
  return (frame) => {
    cursor.style.transform = `translateX(${plot.x(scene.time[frame])}px)`;
    const sample = nearest(time, scene.time[frame]);
    if (coils) {
      const { name, values } = series[view.circuit];
      const value = element("div", "ink", number(values[sample]));
      readout.replaceChildren(value, element("small", "", name));
      return;
    }
    const values = series.map(({ role, values, spread }) => {
      const text = values[sample] === Infinity ? "lost" : number(values[sample]);
      return element(
        "div",
        role,
        text,
        element("small", "", spread ? ` ± ${number(spread[sample])}` : ""),
      );
    });
    readout.replaceChildren(...values);
  };
}

/** One polygon for each unbroken run of a band. */
function bandPolygons(time, values, spread) {
  const runs = [[]];
  time.forEach((_, n) =>
    Number.isFinite(values[n] + spread[n]) ? runs.at(-1).push(n) : runs.push([]),
  );
  const edge = (run, side) => run.flatMap((n) => [time[n], values[n] + side * spread[n]]);
  return runs.map((run) => [...edge(run, 1), ...edge(run.reverse(), -1)]);
}

function thomsonCard({ thomson, layers, style }) {
  if (!thomson)
    return card("profiles", "Thomson scattering", "", [
      element("p", "hint", "This shot has no Thomson channels."),
    ]);
  const columns = thomson.positions.map(({ axis, places, limits }) => ({
    label: `${axis} (m)`,
    limits,
    places: { thomson: () => places },
  }));
  if (layers.length) {
    columns.push({
      label: "normalised flux ψ_N",
      limits: [-0.03, style.maxFlux],
      places: thomson.psiN,
    });
  }
  const cells = [];
  const nodes = columns.map((column, n) => {
    const hosts = thomson.quantities.map((quantity, row) => {
      const host = element("div", row ? "plot last" : "plot");
      const axes = {
        x: column.limits,
        xLabel: row && column.label,
        y: quantity.limits,
        yLabel: !n && withUnit(quantity.symbol, quantity.unit),
      };
      cells.push({ host, axes, column, quantity });
      return host;
    });
    return element("div", n ? "column" : "column first", ...hosts);
  });
  return card(
    "profiles",
    "Thomson scattering",
    "the nearest pulse",
    [element("div", "row", ...nodes)],
    () => {
      const draws = cells.flatMap(({ host, axes, column, quantity }) => {
        const plot = new Plot(host, axes),
          top = quantity.limits[1];
        if (column.places === thomson.psiN)
          plot.path("area outside", plot.around([1, 0, 2, 0, 2, top, 1, top]));
        return Object.entries(column.places).map(([role, places]) => {
          const dots = plot.path(`dots ${role}`);
          // A value off the scale sits on its upper edge, so that it is not lost from sight.
          const shown = (frame) => quantity.values(frame).map((value) => Math.min(value, top));
          return (frame) =>
            dots.setAttribute("d", plot.through(pairs(places(frame), shown(frame)), DOT));
        });
      });
      return (frame) => draws.forEach((draw) => draw(frame));
    },
  );
}
