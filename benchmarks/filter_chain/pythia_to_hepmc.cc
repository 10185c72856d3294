// Pythia's records as HepMC3 on standard output: the generator of the study, which knows nothing of hepreco.
// usage: pythia_to_hepmc CARD EVENTS SEED
#include <unistd.h>

#include "Pythia8/Pythia.h"
#include "Pythia8Plugins/HepMC3.h"

int main(int argc, char* argv[]) {
  if (argc != 4) return 2;
  HepMC3::WriterAscii writer("/dev/fd/" + std::to_string(dup(STDOUT_FILENO)));
  writer.set_precision(8);
  dup2(STDERR_FILENO, STDOUT_FILENO);  // Pythia's own messages must stay out of the records

  Pythia8::Pythia pythia("", false);
  if (!pythia.readFile(argv[1]) || !pythia.readString("Random:setSeed = on") ||
      !pythia.readString(std::string("Random:seed = ") + argv[3]) || !pythia.init())
    return 1;
  auto run = std::make_shared<HepMC3::GenRunInfo>();
  run->set_weight_names(pythia.info.weightNameVector());
  HepMC3::Pythia8ToHepMC3 converter;
  for (int left = std::stoi(argv[2]); left > 0;) {
    if (!pythia.next()) continue;
    HepMC3::GenEvent event(run);
    converter.fill_next_event(pythia, event);
    writer.write_event(event);
    --left;
  }
  writer.close();
}
