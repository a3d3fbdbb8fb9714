/** Starts the app. */
import "./ui/tokens.css";
import "./ui/base.css";
import "./ui/controls.css";
import "./ui/content.css";
import "./ui/overlays.css";
import "./shell/shell.css";
import { render } from "preact";
import { followTheme } from "./core/theme";
import { followViewport } from "./core/viewport";
import { App } from "./shell/app";
import { followUpdates } from "./shell/updates";
import { guardTaps } from "./ui/taps";

followTheme();
followViewport();
followUpdates();
guardTaps();
render(<App />, document.getElementById("app") as HTMLElement);
