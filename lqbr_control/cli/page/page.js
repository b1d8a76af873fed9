"use strict";
// Plays the robot's motion, and keeps the time charts' cursors in step. FILE.html#t=1.5 opens paused.

const player = document.querySelector(".player");
if (player) play(player, JSON.parse(player.dataset.motion));

function triples(flat) {
  return Array.from({ length: flat.length / 3 }, (_, i) => flat.slice(3 * i, 3 * i + 3));
}

// Fits all of `points` into the canvas, seen from the view's yaw and pitch.
function camera(view, points, width, height) {
  const [cosYaw, sinYaw] = [Math.cos(view.yaw), Math.sin(view.yaw)];
  const [cosPitch, sinPitch] = [Math.cos(view.pitch), Math.sin(view.pitch)];
  const turn = ([x, y, z]) => {
    const away = cosYaw * y - sinYaw * x;
    return [cosYaw * x + sinYaw * y, cosPitch * z + sinPitch * away, cosPitch * away - sinPitch * z];
  };
  const turned = points.map(turn);
  const [[left, right], [low, high]] = [0, 1].map((axis) => extent(turned, axis));
  const scale = Math.min((width - 70) / (right - left + 1e-3), (height - 70) / (high - low + 1e-3));
  return (point) => {
    const [x, y, depth] = turn(point);
    return [width / 2 + scale * (x - (left + right) / 2), height / 2 - scale * (y - (low + high) / 2), depth];
  };
}

function extent(points, axis) {
  return points.reduce(([a, b], p) => [Math.min(a, p[axis]), Math.max(b, p[axis])], [Infinity, -Infinity]);
}

function floorLines(points) {
  const ranges = [0, 1, 2].map((axis) => extent(points, axis));
  const size = Math.max(0.01, ...ranges.map(([a, b]) => b - a));
  const step = size / 5, z = ranges[2][0], lines = [];
  const [x, y] = ranges.map(([a, b]) => (a + b) / 2);
  for (let i = -3; i <= 3; i++) {
    lines.push([[x + i * step, y - 3 * step, z], [x + i * step, y + 3 * step, z]]);
    lines.push([[x - 3 * step, y + i * step, z], [x + 3 * step, y + i * step, z]]);
  }
  return lines;
}

// A planar robot is seen from the side, and any other from an angle.
function firstView([flatInX, flatInY]) {
  if (flatInY) return { yaw: 0, pitch: 0.15 };
  if (flatInX) return { yaw: Math.PI / 2, pitch: 0.15 };
  return { yaw: 0.45, pitch: 0.35 };
}

function play(player, motion) {
  const [canvas, button, slider, clock] = ["canvas", "button", "input", "output"].map((tag) => player.querySelector(tag));
  const pen = canvas.getContext("2d"), cursors = document.querySelectorAll(".cursor");
  const frames = motion.frames.map(triples), goal = motion.goal && triples(motion.goal);
  const everywhere = [...frames.filter((_, i) => i % 3 === 0).flat(), ...(goal ?? [])];
  const floor = floorLines(everywhere), span = motion.end - motion.start || 1;
  const view = firstView(motion.flat);
  const asked = parseFloat(location.hash.replace("#t=", ""));
  let progress = Math.min(1, Math.max(0, (asked - motion.start) / span || 0)), playing, before;

  function stroke(points, colour, width, alpha = 1) {
    Object.assign(pen, { strokeStyle: colour, lineWidth: width, globalAlpha: alpha, lineCap: "round", lineJoin: "round" });
    pen.beginPath();
    for (const [x, y] of points) pen.lineTo(x, y);
    pen.stroke();
  }

  function draw() {
    const { clientWidth: width, clientHeight: height } = canvas, style = getComputedStyle(canvas);
    const colour = (name) => style.getPropertyValue(`--${name}`);
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    pen.scale(devicePixelRatio, devicePixelRatio);
    const project = camera(view, everywhere, width, height), index = Math.round(progress * (frames.length - 1));
    for (const line of floor) stroke(line.map(project), colour("rule"), 1);
    for (const [a, b, kind] of goal ? motion.bones : []) {
      if (kind === "link") stroke([project(goal[a]), project(goal[b])], colour("green"), 13, 0.18);
    }
    stroke(frames.slice(0, index + 1).map((frame) => project(frame[motion.traced])), colour("orange"), 1.5, 0.7);
    const at = frames[index].map(project), depth = ([a, b]) => at[a][2] + at[b][2];
    for (const [a, b, kind] of [...motion.bones].sort((p, q) => depth(q) - depth(p))) {
      stroke([at[a], at[b]], colour(kind === "link" ? "blue" : "soft"), { link: 11, base: 6, slide: 2 }[kind]);
    }
    for (const [point, driven] of motion.joints) {
      const [x, y] = at[point], dot = [[x, y], [x + 0.01, y]];
      stroke(dot, colour("ink"), driven ? 19 : 9);
      stroke(dot, colour(driven ? "orange" : "card"), driven ? 14 : 5);
    }
    const time = motion.start + progress * span;
    [slider.value, clock.value] = [progress, `${time.toFixed(2)} s`];
    for (const cursor of cursors) {
      const [low, high, left, right] = cursor.dataset.axis.split(" ").map(Number);
      const along = Math.min(1, Math.max(0, (time - low) / (high - low)));
      cursor.setAttribute("transform", `translate(${left + along * (right - left)})`);
    }
  }

  function setPlaying(value) {
    playing = value;
    button.textContent = playing ? "Pause" : "Play";
  }

  function tick(now) {
    if (playing) {
      progress = (progress + (now - (before ?? now)) / 1000 / span) % 1;
      draw();
    }
    before = now;
    requestAnimationFrame(tick);
  }

  button.onclick = () => setPlaying(!playing);
  slider.oninput = () => {
    setPlaying(false);
    progress = Number(slider.value);
    draw();
  };
  canvas.onpointermove = (event) => {
    if (!event.buttons) return;
    view.yaw -= event.movementX / 150;
    view.pitch = Math.min(1.55, Math.max(-1.55, view.pitch + event.movementY / 150));
    draw();
  };
  new ResizeObserver(draw).observe(canvas);
  setPlaying(Number.isNaN(asked) && !matchMedia("(prefers-reduced-motion)").matches);
  draw();
  requestAnimationFrame(tick);
}
