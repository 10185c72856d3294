# Remakes the samples and models in WORK, outside the checkout. What is already there is kept, and an
# interrupted training resumes. `make -j2 models` uses two cores; `make model-cpt-ttH` remakes one model.
WORK ?= $(HOME)/hepreco-work
SHERPA ?= Sherpa
SHIPPED := cpt cpt-ttH cpt-ttH-wide cpt-tttt gn2 gn1 ttdm filter-upsilon4s
RUN := OMP_NUM_THREADS=1 $(BIN)/python
HEPRECO := $(RUN) -m hepreco

# Training samples have seeds from 101, test samples from 201.
tt := tt -n 900000 --seed 101
ttH := ttH -n 400000 --seed 102
tt_tracks := tt -n 300000 --tracks --seed 103
zprime_tracks := zprime -n 40000 --tracks --seed 104
TRACKERS := --settings processors/generation/varied_tracker
tt_tracks_varied := tt -n 260000 --seed 161 $(TRACKERS).yaml
zprime_tracks_varied := zprime -n 24000 --seed 162 $(TRACKERS).yaml
multijet_tracks_varied := multijet -n 12000 --seed 163 $(TRACKERS)_multijet.yaml
tt_tracks_calibration := tt -n 40000 --tracks --seed 165
upsilon := upsilon4s -n 360000 --seed 105 --settings processors/generation/skim_training.yaml
ttH_particle := ttH -n 800000 --no-detector --seed 109
ttH_particle_more := ttH -n 450000 --no-detector --seed 118
tttt_1 := $(WORK)/tttt.lhe --no-detector --seed 111
tttt_2 := $(WORK)/tttt.lhe --no-detector --seed 112
dilepton := tt-dilepton -n 120000 --seed 113
ttDM_100 := ttDM -n 60000 --seed 114
VARIED := --settings processors/generation/varied_detector.yaml
$(foreach n,1 2 3 4 5 6 9,$(eval tt_varied_$n := tt -n 100000 --seed 13$n $(VARIED)))
tt_varied_10 := tt -n 100000 --seed 140 $(VARIED)
dilepton_varied_1 := tt-dilepton -n 100000 --seed 141 $(VARIED)
dilepton_varied_2 := tt-dilepton -n 100000 --seed 142 $(VARIED)
heavy_varied := tt-heavy -n 40000 --seed 151 $(VARIED)
ttH_varied := ttH -n 60000 --seed 152 $(VARIED)

.PHONY: models demo-samples
.SECONDARY:

models: $(SHIPPED:%=model-%)

model-%: $(WORK)/%.onnx
	cp $< hepreco/models/

demo-samples: .venv/dev
	$(HEPRECO) generate tt -n 3000 --seed 301 -o hepreco/samples/tt.root
	$(HEPRECO) generate tt -n 1500 --seed 302 -o hepreco/samples/pseudo_data.root

$(WORK)/%.root: | .venv/dev
	$(HEPRECO) generate $($*) -o $@

# $(call sherpa,CARD,EVENTS,SEED), with Sherpa 2.2.
sherpa = mkdir -p $@.run && cd $@.run && cp $(CURDIR)/processors/generation/$1.dat Run.dat \
	&& $(SHERPA) EVENTS=$2 RANDOM_SEED=$3 > log && mv $1.lhe $@

$(WORK)/tttt.lhe:
	$(call sherpa,tttt,160000,110)

$(WORK)/tttt_1.root $(WORK)/tttt_2.root: | $(WORK)/tttt.lhe

# Trains on the ROOT files among the prerequisites, and starts from the model among them, if there is one.
TRAIN = $(HEPRECO) train $(filter %.root,$^) $(addprefix --start-from ,$(filter %.onnx,$^)) -o $@
OWN_SETTINGS = --settings processors/training/$(basename $(@F)).yaml

$(WORK)/cpt-first.onnx: $(WORK)/tt.root $(WORK)/ttH.root
$(WORK)/cpt-second.onnx: $(WORK)/tt.root $(WORK)/ttH.root $(WORK)/cpt-first.onnx
$(WORK)/cpt-ttH-first.onnx: $(WORK)/ttH_particle.root
$(WORK)/cpt-ttH.onnx: $(WORK)/ttH_particle.root $(WORK)/ttH_particle_more.root $(WORK)/cpt-ttH-first.onnx
$(WORK)/cpt-ttH-wide.onnx: $(WORK)/ttH_particle.root $(WORK)/cpt-ttH-first.onnx
$(WORK)/cpt-tttt.onnx: $(WORK)/tttt_1.root $(WORK)/tttt_2.root $(WORK)/cpt-ttH-first.onnx
$(WORK)/gn2.onnx $(WORK)/deep_sets.onnx: $(patsubst %,$(WORK)/%_tracks_varied.root,tt zprime multijet)
$(WORK)/gn2.onnx: | $(WORK)/tt_tracks_calibration.root
$(WORK)/gn1.onnx: $(WORK)/tt_tracks.root $(WORK)/zprime_tracks.root
$(WORK)/filter-upsilon4s-first.onnx: $(WORK)/upsilon.root
$(WORK)/filter-upsilon4s.onnx: $(WORK)/upsilon.root $(WORK)/filter-upsilon4s-first.onnx

# How the shipped cpt differs from a remade one: its first two stages saw events without spin correlations and with
# yes-or-no b-tags, the third's loss had no pair-mass terms and a PRODUCTS_WEIGHT of 0.12, and only in the last were
# the leptons' stored masses hidden from the network.
$(WORK)/cpt-third.onnx: $(patsubst %,$(WORK)/tt_varied_%.root,1 2 9 10) $(WORK)/cpt-second.onnx \
	| $(WORK)/heavy_varied.root $(WORK)/dilepton_varied_1.root
$(WORK)/cpt-fourth.onnx: $(patsubst %,$(WORK)/tt_varied_%.root,1 2 3 4 5 6 9 10) $(WORK)/ttH_varied.root $(WORK)/cpt-third.onnx \
	| $(WORK)/dilepton_varied_2.root
$(WORK)/cpt.onnx: $(patsubst %,$(WORK)/tt_varied_%.root,3 4 5 6) $(WORK)/ttH_varied.root $(WORK)/cpt-fourth.onnx
$(WORK)/cpt-third.onnx $(WORK)/cpt-fourth.onnx $(WORK)/cpt.onnx $(WORK)/gn2.onnx:
	cp processors/training/$(basename $(@F)).yaml $(WORK)
	$(TRAIN) --settings $(basename $@).yaml

$(WORK)/ttdm.onnx: $(WORK)/ttDM_100.root | $(WORK)/dilepton.root
	$(TRAIN) $(OWN_SETTINGS) --background $(WORK)/dilepton.root

$(WORK)/%.onnx:
	$(TRAIN) $(OWN_SETTINGS)
