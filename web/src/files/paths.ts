/** Paths in the machine, and the places that show them: `/files/~/src` is `~/src`, and `/files/etc` is `/etc`. */
import { placeOf } from "../core/router";

export function pathAt(segments: string[]): string {
  if (segments.length === 0 || segments[0] === "~") return segments.join("/") || "~";
  return `/${segments.filter((segment) => segment !== "/").join("/")}`;
}

export function placeFor(path: string): string {
  if (path === "~") return "/files";
  return path === "/" ? placeOf("files", "/") : placeOf("files", ...path.split("/").filter(Boolean));
}

export function inside(folder: string, name: string): string {
  return `${folder === "/" ? "" : folder}/${name}`;
}

export function nameOf(path: string): string {
  return path === "~" ? "Home" : path.slice(path.lastIndexOf("/") + 1) || "/";
}

export function parentOf(path: string): string | undefined {
  return path === "~" || path === "/" ? undefined : path.slice(0, path.lastIndexOf("/")) || "/";
}

/** The folders from the top down to `path` itself. */
export function trail(path: string): string[] {
  const parent = parentOf(path);
  return parent ? [...trail(parent), path] : [path];
}
