// The overview's plots, on the Chart.js that Unfold brings. Their colours read well in both themes.

const BLUE = "#3b82f6";
const AMBER = "#e08a1e";
const TEXT = "#838b9a";
const GRID = "#838b9a26";
const UNITS = [[3_600_000, "h"], [60_000, "min"], [1000, "s"], [1, "ms"]];

export function drawPlots() {
  const source = document.querySelector("[data-plots]");
  if (!source) return;
  const { starts, messages, p50, p99 } = JSON.parse(source.dataset.plots);
  const weekday = starts.at(-1) - starts[0] > 86_400 ? "short" : undefined;
  const labels = starts.map((start) =>
    new Date(start * 1000).toLocaleString([], { weekday, hour: "2-digit", minute: "2-digit", hourCycle: "h23" }),
  );
  const bars = [{ label: "Messages", data: messages, backgroundColor: BLUE, borderRadius: 2 }];
  draw("traffic", "bar", labels, bars, { beginAtZero: true, suggestedMax: 4 }, (count) => count.toLocaleString());
  // Mail for a busy or absent agent waits a thousand times longer than the rest, hence the logarithmic scale.
  const decades = {
    type: "logarithmic",
    min: 1,
    suggestedMax: 100,
    afterBuildTicks: (axis) => (axis.ticks = axis.ticks.filter(({ value }) => Number.isInteger(Math.log10(value)))),
  };
  draw("latency", "line", labels, [line("p50", p50, BLUE), line("p99", p99, AMBER)], decades, duration);
}

function line(label, data, colour) {
  return { label, data, borderColor: colour, backgroundColor: colour, borderWidth: 1.5, pointRadius: 1.5 };
}

function duration(milliseconds) {
  const [size, unit] = UNITS.find(([size]) => milliseconds >= size) ?? UNITS.at(-1);
  return `${Number((milliseconds / size).toPrecision(2))} ${unit}`;
}

function draw(id, type, labels, datasets, scale, format) {
  const drawn = Chart.getChart(id);
  if (drawn) {
    drawn.data.labels = labels;
    datasets.forEach(({ data }, index) => (drawn.data.datasets[index].data = data));
    return drawn.update();
  }
  const options = {
    animation: false,
    maintainAspectRatio: false,
    interaction: { mode: "index", intersect: false },
    plugins: {
      legend: { display: datasets.length > 1, align: "end", labels: { color: TEXT, boxWidth: 10, boxHeight: 2 } },
      tooltip: { filter: ({ raw }) => raw !== null, callbacks: { label: ({ dataset, raw }) => `${dataset.label}: ${format(raw)}` } },
    },
    scales: {
      x: { grid: { display: false }, border: { color: GRID }, ticks: { color: TEXT, maxTicksLimit: 6, maxRotation: 0 } },
      y: { ...scale, grid: { color: GRID }, border: { display: false }, ticks: { color: TEXT, precision: 0, maxTicksLimit: 6, callback: format } },
    },
  };
  new Chart(id, { type, data: { labels, datasets }, options });
}
