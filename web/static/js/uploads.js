// Files that the user picks, as the API takes them.

const MAX_BYTES = 45e6; // in base64, a little under the server's limit on a body

/** `[name, { base64 }]` for each file. */
export async function encodeFiles(files) {
  if ([...files].reduce((sum, file) => sum + file.size, 0) > MAX_BYTES) {
    throw new Error("The files are over 45 MB in all. Send larger ones with the airwing command or the Python client.");
  }
  return Promise.all([...files].map(async (file) => [file.name, { base64: await base64Of(file) }]));
}

function base64Of(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split(",")[1] ?? "");
    reader.onerror = () => reject(new Error(`${file.name} cannot be read.`));
    reader.readAsDataURL(file);
  });
}
