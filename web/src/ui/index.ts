/** The components that screens are made of. */
export { Button, CopyButton, IconButton, keepFocus, useAction } from "./button";
export { Field, Form, Select, TextArea, VERBATIM } from "./field";
export { Icon, Spinner } from "./icon";
export { List, Row, Section, SwitchRow } from "./list";
export { Prose } from "./prose";
export { Screen } from "./screen";
export { askText, confirm, Sheet } from "./sheet";
export { Badge, Banner, EmptyState, ErrorState, Loaded, Loading, Progress, type Tone } from "./state";
export { toast, toastError } from "./toast";
