/** Lets modules import the stylesheets that the bundler collects. */
declare module "*.css";
