// Colors for the canvases.
export const TEXT_COLOR = "#1b2630";
export const MUTED_COLOR = "#5b6875";
export const BLUE = "#1c4fd8";
export const ORANGE = "#f07413";
export const RED = "#c92a2a";
export const GREEN = "#0b7a5c";
