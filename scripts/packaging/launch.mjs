#!/usr/bin/env node
// Runs the binary that this npm package holds for the machine.
import { spawn } from "node:child_process";
import { existsSync, readdirSync } from "node:fs";
import { constants } from "node:os";
import { fileURLToPath } from "node:url";

const platforms = new URL("platforms/", import.meta.url);
const platform = `${process.platform}-${process.arch}`;
const onWindows = process.platform === "win32";
const binary = fileURLToPath(new URL(`${platform}/stateproxy${onWindows ? ".exe" : ""}`, platforms));
const args = process.argv.slice(2);

if (!existsSync(binary)) {
  console.error(`stateproxy: this package has no binary for ${platform}, only for ${readdirSync(platforms).join(", ")}.`);
  process.exit(1);
}

// Windows cannot replace a process, and nor can Node before 22.15.
if (!onWindows) process.execve?.(binary, [binary, ...args], process.env);

const child = spawn(binary, args, { stdio: "inherit" });
// The terminal sends Ctrl-C to the child too, and a second one would cut its drain short.
process.on("SIGINT", () => {});
for (const signal of ["SIGTERM", "SIGHUP"]) process.on(signal, () => child.kill(signal));
child.on("exit", (code, signal) => process.exit(code ?? 128 + constants.signals[signal]));
