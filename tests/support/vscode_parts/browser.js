// Runs each line of stdin, which is JavaScript in a JSON string, with a `page` of a real browser.

const { createInterface } = require("node:readline");
const [playwright, executablePath, patience] = process.argv.slice(2);
const AsyncFunction = (async () => {}).constructor;

async function main() {
  const browser = await require(playwright).chromium.launch({ executablePath });
  const page = await browser.newPage({ viewport: { width: 1280, height: 760 } });
  page.setDefaultTimeout(Number(patience) * 1000);
  page.on("dialog", (dialog) => dialog.accept());
  for await (const line of createInterface({ input: process.stdin })) {
    const reply = await new AsyncFunction("page", JSON.parse(line))(page).then(
      (value) => ({ value }),
      (error) => ({ error: error.message }),
    );
    console.log(JSON.stringify(reply));
  }
  await browser.close();
}

main();
