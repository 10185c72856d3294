# Appended to Delphes's ATLAS card: jets of radius 0.4, and only reconstructed objects in the output.
set modules $ExecutionPath
set ExecutionPath {}
foreach name $modules {
  if {$name != "NeutrinoFilter" && $name != "GenJetFinder" && $name != "GenMissingET"} {
    lappend ExecutionPath $name
  }
}
set FastJetFinder::ParameterR 0.4
set TreeWriter::Branch {
  UniqueObjectFinder/jets Jet Jet
  UniqueObjectFinder/electrons Electron Electron
  UniqueObjectFinder/photons Photon Photon
  UniqueObjectFinder/muons Muon Muon
  MissingET/momentum MissingET MissingET
}
