// Contours of a map: { values, width, height }, stored row by row.

/** The map with a node added between each pair, by Catmull–Rom cubics, for smoother contours. */
function refine(map) {
  return refineAndTranspose(refineAndTranspose(map));
}

function refineAndTranspose({ values, width, height }) {
  const fine = new Float64Array((2 * width - 1) * height);
  for (let j = 0; j < height; j++) {
    for (let i = 0, n = j * width; i < width; i++, n++) {
      fine[2 * i * height + j] = values[n];
      if (i === width - 1) break;
      const near = values[n] + values[n + 1];
      const far = i > 0 && i < width - 2 ? values[n - 1] + values[n + 2] : near;
      fine[(2 * i + 1) * height + j] = (9 * near - far) / 16;
    }
  }
  return { values: fine, width: height, height: 2 * width - 1 };
}

/** Marching squares: the lines at increasing `levels`, as [i, j, i, j, …] in node units. */
function contourLines({ values, width, height }, levels) {
  // Edge 2n runs right from node n, and 2n + 1 runs up. A link joins two edges across a cell.
  const links = levels.map(() => new Map());
  for (let j = 0; j < height - 1; j++) {
    for (let n = j * width; n < (j + 1) * width - 1; n++) {
      const a = values[n],
        b = values[n + 1],
        c = values[n + width + 1],
        d = values[n + width];
      const low = Math.min(a, b, c, d),
        high = Math.max(a, b, c, d);
      for (let k = 0; k < levels.length && levels[k] < high; k++) {
        if (levels[k] < low) continue;
        const above = [a > levels[k], b > levels[k], c > levels[k], d > levels[k]];
        const edges = [2 * n, 2 * (n + 1) + 1, 2 * (n + width), 2 * n + 1];
        for (let enter = 0; enter < 4; enter++) {
          if (above[enter] || !above[(enter + 1) % 4]) continue;
          let leave = (enter + 1) % 4;
          while (above[(leave + 1) % 4]) leave = (leave + 1) % 4;
          links[k].set(edges[enter], edges[leave]);
        }
      }
    }
  }
  return links.flatMap((next, k) =>
    chains(next).map((edges) => {
      const points = [];
      // Every other vertex of a long line looks the same, and draws in half the time.
      const thinned =
        edges.length < 40 ? edges : edges.filter((_, n) => n % 2 === 0 || n === edges.length - 1);
      for (const edge of thinned) {
        const n = edge >> 1,
          up = edge & 1;
        const share = (levels[k] - values[n]) / (values[n + (up ? width : 1)] - values[n]);
        points.push((n % width) + (up ? 0 : share), Math.floor(n / width) + (up ? share : 0));
      }
      return { level: levels[k], closed: edges[0] === edges.at(-1), points };
    }),
  );
}

/** Follow the links into lines: first those with loose ends, then the loops. */
function chains(next) {
  const reached = new Set(next.values());
  const starts = [...next.keys()];
  const lines = [];
  for (const start of [...starts.filter((edge) => !reached.has(edge)), ...starts]) {
    if (!next.has(start)) continue;
    const line = [start];
    for (let edge = start; next.has(edge); edge = line.at(-1)) {
      line.push(next.get(edge));
      next.delete(edge);
    }
    lines.push(line);
  }
  return lines;
}

/** Whether a polygon [x, y, x, y, …] holds a point, by the even-odd rule. */
function encloses(polygon, x, y) {
  let inside = false;
  for (let n = 0, m = polygon.length - 2; n < polygon.length; m = n, n += 2) {
    const [x0, y0, x1, y1] = [polygon[m], polygon[m + 1], polygon[n], polygon[n + 1]];
    if (y0 > y !== y1 > y && x < x0 + ((y - y0) * (x1 - x0)) / (y1 - y0)) inside = !inside;
  }
  return inside;
}
